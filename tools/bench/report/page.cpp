#include <fmt/core.h>

#include <algorithm>

#include "bench/report/cells.hpp"
#include "bench/report/chart.hpp"
#include "bench/report/plots.hpp"
#include "core/html.hpp"

namespace sievemm::bench {
namespace {

constexpr const char* kStyle = R"(
.rows { overflow: auto; max-height: 80vh }
.rows table { font-size: .8rem; font-variant-numeric: tabular-nums }
.rows th, .rows td { padding: .2em .55em; text-align: right; white-space: nowrap }
.rows th { position: sticky; top: 0; background: var(--paper) }
.rows .text { text-align: left }
.rows .peer { color: var(--faint) }
.tally { display: flex; flex-wrap: wrap; gap: .5em }
.tally span { padding: .25em .8em; border-radius: .4em }
.is-ok { background: #12a07a33 } .is-suspect { background: #e08a0044 } .is-wrong { background: #d2451e44 } .is-not-run { background: #8883 }
)";

std::string class_of(std::string_view outcome) {
  return outcome == "not run" ? "is-not-run" : fmt::format("is-{}", outcome);
}

/// A terminal's table breaks a long cell, and a page's need not.
std::string cell_of(const Column& column, const Report& report, const Row& row) {
  std::string text = column.cell(report, row);
  std::ranges::replace(text, '\n', ' ');
  return html::escaped(text);
}

std::string tally(const Report& report) {
  std::string page;
  for (const std::string_view outcome : {"ok", "suspect", "wrong", "not run"}) {
    const auto count = std::ranges::count(report.rows, outcome, &Row::outcome);
    if (count > 0) page += fmt::format(R"(<span class="{}"><b>{}</b> {}</span>)", class_of(outcome), count, outcome);
  }
  return fmt::format("<p class=\"tally\">{}</p>\n", page);
}

/// The first rows without a time, and why, where they are seen without scrolling the table.
std::string faults(const Report& report) {
  constexpr int kMaxListed = 10;
  const std::vector<Column> columns = columns_of(report);
  std::string items;
  int count = 0;
  for (const std::string_view outcome : {"wrong", "suspect", "not run"}) {
    for (const Row& row : report.rows) {
      if (row.outcome() != outcome || ++count > kMaxListed) continue;
      items += fmt::format("<li><b>{}</b>: {}, {}, n = {}, {} zeros. {}</li>\n", outcome, html::escaped(row.provider),
                           columns.front().cell(report, row), row.problem.n, percent(row.sparsity),
                           cell_of(columns.back(), report, row));
    }
  }
  if (count > kMaxListed) items += fmt::format("<li>{} more are in the table.</li>\n", count - kMaxListed);
  return count == 0 ? "" : fmt::format("<ul>{}</ul>\n", items);
}

std::string notes(const Report& report) {
  std::string items;
  for (const std::string& note : all_notes(report)) items += fmt::format("<li>{}</li>\n", html::escaped(note));
  return items.empty() ? "" : fmt::format("<h2>Notes</h2>\n<ul>{}</ul>\n", items);
}

std::string section(std::string_view title, std::string_view about, const std::string& figures,
                    std::string_view otherwise) {
  if (figures.empty()) return fmt::format("<h2>{}</h2>\n<p>{}</p>\n", title, otherwise);
  return fmt::format("<h2>{}</h2>\n<p>{}</p>\n<div class=\"charts\">\n{}</div>\n", title, about, figures);
}

std::string table(const Report& report) {
  const std::vector<Column> columns = columns_of(report);
  const auto attribute = [](const Column& column) { return column.width < 0 ? R"( class="text")" : ""; };
  std::string page =
      "<h2>Results</h2>\n<p>The table scrolls both ways.</p>\n<div class=\"rows\" tabindex=\"0\"><table>\n<tr>";
  for (const Column& column : columns) page += fmt::format("<th{}>{}</th>", attribute(column), column.title);
  for (const Row& row : report.rows) {
    page += fmt::format("</tr>\n<tr class=\"{} {}\">", row.provider == kOwnProvider ? "own" : "peer",
                        row.verified() ? "" : class_of(row.outcome()));
    for (const Column& column : columns)
      page += fmt::format("<td{}>{}</td>", attribute(column), cell_of(column, report, row));
  }
  return page + "</tr>\n</table></div>\n";
}

}  // namespace

std::string to_html(const Report& report) {
  std::string body = fmt::format("<h1>sievemm bench</h1>\n<p>{}{}</p>\n", html::escaped(device_line(report)),
                                 report.is_complete ? "" : " <b>The run is not complete.</b>");
  body +=
      "<h2>Verdicts</h2>\n<p>Every element of every result is judged against f64, and only a result that is ok has a "
      "time.</p>\n";
  body += tally(report) + faults(report);
  body += section("Speed-up", "A peer's time over sievemm's, as the geometric mean of the shapes.",
                  speedup_plots(report), "No case has a time of both sievemm and a peer.");
  body +=
      section("Roofline", "A row counts the operations that its layout can't skip, and the bytes of its W, X and Y.",
              roofline_plots(report), "No product has a time.");
  return html::page("sievemm bench", body + notes(report) + table(report), fmt::format("{}{}", kChartStyle, kStyle));
}

}  // namespace sievemm::bench
