#include <algorithm>

#include "bench/report/cells.hpp"
#include "bench/report/json.hpp"
#include "bench/report/plots.hpp"
#include "html/render.hpp"

namespace sievemm::bench {
namespace {

std::string outcome_class(std::string_view name) {
  return name == "not run" ? "is-not-run" : "is-" + std::string(name);
}

Json page_row(const Report& report, const std::vector<Column>& columns, const Row& row) {
  Json cells;
  for (const Column& column : columns) {
    std::string text = column.cell(report, row);
    std::ranges::replace(text, '\n', ' ');  // a terminal's table breaks a long cell, and a page's need not
    cells.push_back({{"text", text}, {"is_text", column.width < 0}});
  }
  return {{"cells", cells},
          {"shape", cells.front()["text"]},
          {"why", cells.back()["text"]},
          {"provider", row.provider},
          {"is_peer", row.provider != kOwnProvider},
          {"n", row.problem.n},
          {"sparsity", percent(row.sparsity)},
          {"outcome", row.outcome()},
          {"class", row.verified() ? "" : outcome_class(row.outcome())}};
}

}  // namespace

std::string to_html(const Report& report) {
  Json page = {{"device", device_line(report)}, {"is_complete", report.is_complete}, {"notes", all_notes(report)}};
  page["has_notes"] = !page["notes"].empty();
  page["speedup"] = draw_charts(speedup_plots(report));
  page["roofline"] = draw_charts(roofline_plots(report));
  const std::vector<Column> columns = columns_of(report);
  for (const Column& column : columns)
    page["columns"].push_back({{"text", column.title}, {"is_text", column.width < 0}});
  for (const Row& row : report.rows) page["rows"].push_back(page_row(report, columns, row));
  for (const std::string_view outcome : {"ok", "suspect", "wrong", "not run"}) {
    if (const auto count = std::ranges::count(report.rows, outcome, &Row::outcome))
      page["tally"].push_back({{"outcome", outcome}, {"count", count}, {"class", outcome_class(outcome)}});
  }
  // The first rows without a time, and why, where they are seen without scrolling the table.
  constexpr int kMaxListed = 10;
  int faults = 0;
  for (const std::string_view outcome : {"wrong", "suspect", "not run"}) {
    for (const Row& row : report.rows) {
      if (row.outcome() == outcome && ++faults <= kMaxListed) page["faults"].push_back(page_row(report, columns, row));
    }
  }
  page["has_faults"] = faults > 0;
  if (faults > kMaxListed) page["unlisted"] = faults - kMaxListed;
  return html::render("bench.html", page);
}

}  // namespace sievemm::bench
