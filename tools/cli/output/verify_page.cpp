#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/output/verify_report.hpp"
#include "core/html.hpp"

namespace sievemm::cli {
namespace {

using html::escaped;

constexpr std::string_view kStyle = R"(
dl { display: grid; grid-template-columns: max-content 1fr; gap: .3rem 1rem; max-width: 48rem; }
dt { color: var(--faint); } dd { margin: 0; } h2 { overflow-wrap: anywhere; }
@media (max-width: 36rem) { dl { display: block; } dd { margin-bottom: .5rem; } }
.diagnosis { padding: .6rem .9rem; border-left: 4px solid var(--faint); background: var(--shade); }
.map { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .2rem .4rem; }
.map svg { width: 100%; max-height: 60vh; outline: 1px solid var(--line); }
.axis { display: flex; justify-content: space-between; color: var(--faint); font-size: .8rem; }
.down { writing-mode: vertical-lr; } .across { grid-column: 2; }
.legend { display: flex; flex-wrap: wrap; gap: .2rem 1rem; padding: 0; list-style: none; font-size: .9rem; }
.legend i { display: inline-block; width: .9em; height: .9em; margin-right: .35em; outline: 1px solid var(--line); }
)";

struct Shade {
  std::string_view colour;
  std::string_view meaning;
};

constexpr std::array<Shade, 7> kShades{{{"var(--shade)", "no error"},
                                        {"#c6dbef", "ok: under 10%"},
                                        {"#8fbbdc", "ok: under 50%"},
                                        {"#5b97c9", "ok: up to 100%"},
                                        {"#f5b82e", "suspect"},
                                        {"#c81e2b", "wrong"},
                                        {"#4b1466", "stray NaN or Inf"}}};

std::size_t shade_of(const ErrorMap::Cell& cell) {
  if (cell.has_stray) return 6;
  if (cell.verdict != Verdict::ok) return cell.verdict == Verdict::wrong ? 5 : 4;
  return std::ranges::count_if(std::array{0.0, 0.1, 0.5}, [&](double level) { return cell.share_of_usual > level; });
}

/// One rectangle for each run of cells of one shade, in units of elements.
std::string line_of_cells(const ErrorMap& map, std::int64_t line) {
  const std::vector<ErrorMap::Cell>& cells = map.cells[line];
  const std::int64_t top = line * map.cell_tokens;
  const std::int64_t bottom = std::min(map.tokens, top + map.cell_tokens);
  std::string svg;
  for (std::int64_t first = 0, end = 0; first < std::ssize(cells); first = end) {
    const std::size_t shade = shade_of(cells[first]);
    while (end < std::ssize(cells) && shade_of(cells[end]) == shade) ++end;
    const std::int64_t left = first * map.cell_rows;
    const std::int64_t right = std::min(map.rows, end * map.cell_rows);
    svg += fmt::format(
        R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}"><title>Rows {} to {}, tokens {} to {}: {}</title></rect>)",
        left, top, right - left, bottom - top, kShades.at(shade).colour, left, right - 1, top, bottom - 1,
        kShades.at(shade).meaning);
  }
  return svg + '\n';
}

std::string figure_of(const ErrorMap& map) {
  if (map.cells.empty()) return {};
  std::string cells;
  for (std::int64_t line = 0; line < std::ssize(map.cells); ++line) cells += line_of_cells(map, line);
  std::string legend;
  for (const Shade& shade : kShades)
    legend += fmt::format(R"(<li><i style="background: {}"></i>{}</li>)", shade.colour, shade.meaning);
  return fmt::format(R"(<figure>
<div class="map">
<div class="axis down"><span>0</span><span>tokens</span><span>{last_token}</span></div>
<svg role="img" aria-label="The map of errors" viewBox="0 0 {rows} {tokens}" preserveAspectRatio="none" height="{height}" shape-rendering="crispEdges">
{cells}</svg>
<div class="axis across"><span>0</span><span>rows of W</span><span>{last_row}</span></div>
</div>
<ul class="legend">{legend}</ul>
<figcaption>A cell shows the worst of {cell_rows} × {cell_tokens} elements (rows × tokens). A percentage is of the error that rounding rarely passes.
The tokens of a batch lie one below the other.</figcaption>
</figure>
)",
                     fmt::arg("rows", map.rows), fmt::arg("tokens", map.tokens), fmt::arg("last_row", map.rows - 1),
                     fmt::arg("last_token", map.tokens - 1),
                     fmt::arg("height", std::clamp<std::size_t>(8 * map.cells.size(), 96, 384)),
                     fmt::arg("cells", cells), fmt::arg("legend", legend), fmt::arg("cell_rows", map.cell_rows),
                     fmt::arg("cell_tokens", map.cell_tokens));
}

std::string list_of(const std::vector<Figure>& figures) {
  std::string items;
  for (const Figure& figure : figures)
    items += fmt::format("<dt>{}</dt><dd>{}</dd>\n", escaped(figure.label), escaped(figure.text));
  return fmt::format("<dl>\n{}</dl>\n", items);
}

std::string section_of(const ExaminedFile& result, const CutlassRule& rule, std::string_view heading) {
  std::string markup =
      fmt::format("<{0}>{1} is <span class=\"{2}\">{2}</span></{0}>\n<p>{3}</p>\n", heading, escaped(result.spec),
                  name(result.verification.verdict), escaped(result.verification.explanation));
  if (result.diagnosis) {
    markup += fmt::format("<p class=\"diagnosis\"><b>Diagnosis.</b> {}</p>\n", escaped(result.diagnosis->explanation));
  }
  return markup + figure_of(result.map) + list_of(figures_of(result, rule));
}

}  // namespace

std::string to_html(const Findings& findings) {
  std::string body;
  if (findings.difference) {
    body = fmt::format("<h1>{}</h1>\n{}", escaped(conclusion_of(findings)),
                       list_of(figures_of(*findings.difference, findings.rule)));
  }
  for (const ExaminedFile& result : findings.results)
    body += section_of(result, findings.rule, findings.difference ? "h2" : "h1");
  body += fmt::format("<p class=\"faint\">{} The reference was computed in f64 on {}.</p>\n",
                      escaped(findings.operands), name(findings.device));
  return html::page(fmt::format("sievemm verify: {}", findings.results.front().spec), body, kStyle);
}

}  // namespace sievemm::cli
