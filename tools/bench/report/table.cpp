#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "bench/report/cells.hpp"
#include "bench/report/report.hpp"
#include "core/printable.hpp"

namespace sievemm::bench {
namespace {

/// Text keeps a space more from its neighbour on the left.
template <class Cell>
std::string line_of(const Report& report, Cell cell) {
  std::string text;
  for (const Column& column : columns_of(report)) {
    const std::string gap(text.empty() ? 0 : 1, ' ');
    text += column.width < 0 ? fmt::format("{} {:<{}}", gap, cell(column), -column.width)
                             : fmt::format("{}{:>{}}", gap, cell(column), column.width);
  }
  return text + '\n';
}

std::string heading(const Tokens& tokens) {
  if (tokens.kind == Tokens::Kind::all) return "all";
  if (tokens.kind == Tokens::Kind::one) return fmt::format("n={}", tokens.least);
  return fmt::format("{}-{}", tokens.least, tokens.most);
}

/// The means of one peer.
std::string summary_table(std::span<const Mean> means) {
  std::set<Tokens> columns;
  std::map<std::pair<std::string, double>, std::map<Tokens, double>> lines;
  for (const Mean& mean : means) {
    if (mean.tokens.kind == Tokens::Kind::group && mean.tokens.least == mean.tokens.most) continue;
    columns.insert(mean.tokens);
    lines[{mean.dtype, mean.sparsity}][mean.tokens] = mean.speedup;
  }
  if (columns.size() == 2) columns.erase(Tokens{});  // it would repeat the only token count
  std::string text = fmt::format("\nSpeed-up over {}, geometric mean:\ntype sparsity", means.front().peer);
  for (const Tokens& tokens : columns) text += fmt::format(" {:>8}", heading(tokens));
  for (const auto& [line, cells] : lines) {
    text += fmt::format("\n{:<4} {:>8}", line.first, percent(line.second));
    for (const Tokens& tokens : columns) {
      text += fmt::format(" {:>8}", cells.contains(tokens) ? ratio(cells.at(tokens)) : "-");
    }
  }
  return text + "\n";
}

}  // namespace

std::string table_head(const Report& report) {
  return fmt::format("{}\n\n{}", device_line(report),
                     line_of(report, [](const Column& column) { return column.title; }));
}

std::string table_row(const Report& report, const Row& row) {
  return line_of(report, [&](const Column& column) { return column.cell(report, row); });
}

std::string table_foot(const Report& report) {
  const std::vector<Mean> means = summarize(report.rows);
  std::string text;
  for (auto first = means.begin(); first != means.end();) {
    const auto end = std::find_if(first, means.end(), [&](const Mean& mean) { return mean.peer != first->peer; });
    text += summary_table({first, end});
    first = end;
  }
  for (const std::string& note : all_notes(report)) text += fmt::format("\n{}\n", printable(note));
  return text;
}

}  // namespace sievemm::bench
