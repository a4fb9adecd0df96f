#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "bench/report.hpp"

namespace sievemm::bench {

std::vector<Mean> summarize(const std::vector<Row>& rows) {
  std::map<std::pair<double, std::optional<std::int64_t>>, std::vector<double>> groups;
  for (const Row& row : rows) {
    if (!row.speedup || row.control) continue;
    const double sparsity = row.weights.empty() ? row.sparsity : std::round(100 * row.sparsity) / 100;
    groups[{sparsity, row.problem.n}].push_back(*row.speedup);
    groups[{sparsity, std::nullopt}].push_back(*row.speedup);
  }
  std::vector<Mean> means;
  for (const auto& [key, speedups] : groups) {
    double logarithms = 0;
    for (const double speedup : speedups) logarithms += std::log(speedup);
    const auto cases = static_cast<int>(speedups.size());
    means.push_back({key.first, key.second, std::exp(logarithms / cases), cases});
  }
  return means;
}

std::vector<std::string> all_notes(const Report& report) {
  std::vector<std::string> notes = report.notes;
  if (std::ranges::any_of(report.rows, [](const Row& row) { return row.us && Rotation(row.weight_bytes).evicts; })) {
    notes.push_back(fmt::format(
        "Weights under {} MiB have only {} copies, less than {} MiB in all. The cache is emptied before each of their "
        "turns instead.",
        (kColdBytes / kMostCopies) >> 20, kMostCopies, kColdBytes >> 20));
  }
  return notes;
}

}  // namespace sievemm::bench
