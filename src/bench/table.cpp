#include <fmt/core.h>

#include <map>
#include <set>

#include "bench/report.hpp"

namespace sievemm::bench {
namespace {

constexpr const char* kColumns = "{:>11} {:>5} {:>8}  {:<8} {:<4} {:>10}{} {:>8} {:>8} {:>5}  {:<7}  {}\n";

std::string percent(double share) { return fmt::format("{:.3g}%", 100 * share); }
std::string microseconds(std::optional<double> us) { return us ? fmt::format("{:.2f}", *us) : "-"; }
std::string ratio(double speedup) { return fmt::format("{:.2f}x", speedup); }

/// Only launches on a GPU overlap.
std::string serial_column(const Report& report, const std::string& text) {
  return report.device.is_cuda() ? fmt::format(" {:>9}", text) : "";
}

std::string last_column(const Row& row) {
  if (!row.verification) return row.why_not_run;
  std::string text = row.kernel;
  if (row.provider == kOwnProvider && !row.weights.empty()) text += fmt::format("  [{}]", row.weights);
  if (row.control) text += "  [uniform]";
  return row.verified() ? text : text + "\n  " + row.verification->explanation;
}

std::string summary_table(const std::vector<Mean>& means) {
  std::set<std::optional<std::int64_t>> columns;
  std::map<double, std::map<std::optional<std::int64_t>, double>> lines;
  for (const Mean& mean : means) {
    columns.insert(mean.tokens);
    lines[mean.sparsity][mean.tokens] = mean.speedup;
  }
  if (columns.size() == 2) columns.erase(std::nullopt);  // it would repeat the only token count
  std::string text = "\nSpeed-up over the dense peer, geometric mean:\nsparsity";
  for (const auto& tokens : columns) text += fmt::format(" {:>8}", tokens ? fmt::format("n={}", *tokens) : "all");
  for (const auto& [sparsity, cells] : lines) {
    text += fmt::format("\n{:>8}", percent(sparsity));
    for (const auto& tokens : columns)
      text += fmt::format(" {:>8}", cells.contains(tokens) ? ratio(cells.at(tokens)) : "-");
  }
  return text + "\n";
}

}  // namespace

std::string table_head(const Report& report) {
  const std::string launch = report.floor.launch_us > 0 ? fmt::format("{} us + ", report.floor.launch_us) : "";
  return fmt::format("{}: {}. Memory floor: {}bytes at {:.0f} GB/s.\n\n", name(report.device), report.device_name,
                     launch, report.floor.bytes_per_second / 1e9) +
         fmt::format(kColumns, "m x k", "n", "sparsity", "provider", "type", "us", serial_column(report, "serial us"),
                     "speed-up", "MB", "floor", "verdict", "kernel");
}

std::string table_row(const Report& report, const Row& row) {
  const DenseProblem& problem = row.problem;
  return fmt::format(kColumns, to_string({problem.m, problem.k}), problem.n, percent(row.sparsity), row.provider,
                     name(problem.types.operands), microseconds(row.us),
                     serial_column(report, microseconds(row.us_serial)), row.speedup ? ratio(*row.speedup) : "-",
                     fmt::format("{:.2f}", static_cast<double>(row.bytes()) / 1e6),
                     row.us ? fmt::format("{:.0f}%", 100 * report.floor.us(row.bytes()) / *row.us) : "-",
                     row.verification ? name(row.verification->verdict) : "not run", last_column(row));
}

std::string table_foot(const Report& report) {
  const std::vector<Mean> means = summarize(report.rows);
  std::string text = means.empty() ? "" : summary_table(means);
  for (const std::string& note : all_notes(report)) text += "\n" + note + "\n";
  return text;
}

}  // namespace sievemm::bench
