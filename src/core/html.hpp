// What the reports' pages share. A page is one file, with no script and nothing to fetch.
#pragma once

#include <string>
#include <string_view>

#include "core/printable.hpp"

namespace sievemm::html {

/// Text that stays text in an element, in a quoted attribute and in SVG.
inline std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    switch (c) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: result += c;
    }
  }
  return result;
}

/// The colours are variables, so that a page's own rules and SVG follow the dark scheme too. A wide table goes into a
/// <div class="scroll">. The classes ok, suspect and wrong colour a verdict, and number aligns a cell.
inline constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2128; --faint: #59636e; --line: #d5dae0; --shade: #f3f5f7;
  --ok: #1a7f37; --suspect: #9a6700; --wrong: #cf222e; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #14181d; --ink: #e3e8ee; --faint: #9aa4af; --line: #39414b; --shade: #1e242b;
    --ok: #4ac26b; --suspect: #e0b341; --wrong: #ff7b72; }
}
* { box-sizing: border-box; }
body { max-width: 68rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; background: var(--paper); color: var(--ink);
  font: 1rem/1.5 system-ui, sans-serif; }
h1 { font-size: 1.6rem; line-height: 1.25; margin: 0 0 .75rem; }
h2 { font-size: 1.2rem; margin: 2rem 0 .5rem; }
h1, p, li, figcaption { overflow-wrap: anywhere; }
p { max-width: 48rem; }
code { font: .9em ui-monospace, monospace; }
figure { margin: 1rem 0; }
figcaption, .faint { color: var(--faint); font-size: .9rem; }
svg { max-width: 100%; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: .9rem; }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.ok { color: var(--ok); } .suspect { color: var(--suspect); } .wrong { color: var(--wrong); }
)";

/// A whole page. `title` is text; `body` is markup, and `style` the page's own rules.
inline std::string page(std::string_view title, std::string_view body, std::string_view style = {}) {
  std::string result = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>)";
  result.append(escaped(title)).append("</title>\n<style>").append(kStyle).append(style);
  return result.append("</style>\n</head>\n<body>\n").append(body).append("</body>\n</html>\n");
}

}  // namespace sievemm::html
