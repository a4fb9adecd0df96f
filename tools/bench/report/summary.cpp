#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "bench/report/report.hpp"

namespace sievemm::bench {
namespace {

using Key = std::tuple<std::string, std::string, double, Tokens>;

/// Up to about here, reading the weights is what a product takes. fp8 is grouped apart because beyond that it pays for
/// moving its sums to f32.
std::int64_t few_tokens(const Types& types) { return is_fp8(types.operands) ? 64 : 32; }

/// All the sets of token counts that a row belongs to, in a run that has these counts.
std::vector<Tokens> memberships(const Row& row, const std::set<std::int64_t>& counts) {
  const std::int64_t n = row.problem.n;
  std::vector<Tokens> result{{}, {Tokens::Kind::one, n, n}};
  const auto many = counts.upper_bound(few_tokens(row.problem.types));
  if (many == counts.begin() || many == counts.end()) return result;
  result.push_back(n < *many ? Tokens{Tokens::Kind::group, *counts.begin(), *std::prev(many)}
                             : Tokens{Tokens::Kind::group, *many, *counts.rbegin()});
  return result;
}

std::string changes_note(const Report& report) {
  std::map<std::string_view, int> counts;
  for (const Row& row : report.rows) {
    if (row.us) ++counts[row.comparison ? name(row.comparison->change) : "new"];
  }
  return fmt::format("Against {}: {} faster, {} slower, {} undecided and {} new.", report.baseline, counts["faster"],
                     counts["slower"], counts["undecided"], counts["new"]);
}

void add_clock_notes(const Report& report, std::vector<std::string>& notes) {
  std::map<std::string, int> throttled;
  bool is_unknown = false;
  for (const Row& row : report.rows) {
    const std::optional<GpuClock>& clock = row.sampling.clock;
    if (row.us && clock && !clock->throttle.empty()) ++throttled[clock->throttle];
    is_unknown |= report.device.is_cuda() && row.us && row.is_product() && !clock;
  }
  for (const auto& [cause, count] : throttled) {
    notes.push_back(fmt::format("The GPU was throttled by {} during {} of the times, which a * marks.", cause, count));
  }
  if (is_unknown) notes.emplace_back("NVML did not give the GPU's clock, so throttling would not show.");
}

}  // namespace

Limit Report::limit_of(const Row& row) const {
  const double rate = peak.per_second(row.problem.types);
  const double compute_us = rate > 0 ? 1e6 * row.flops / rate : 0;
  return compute_us > floor.us(row.bytes) ? Limit{compute_us, "compute"} : Limit{floor.us(row.bytes), "memory"};
}

std::vector<Mean> summarize(const std::vector<Row>& rows) {
  std::set<std::int64_t> counts;
  for (const Row& row : rows) counts.insert(row.problem.n);
  std::map<Key, std::vector<double>> logarithms;
  for (const Row& row : rows) {
    if (row.control) continue;
    const double sparsity = row.weights.empty() ? row.sparsity : std::round(100 * row.sparsity) / 100;
    for (const auto& [peer, speedup] : row.speedups) {
      for (const Tokens& tokens : memberships(row, counts)) {
        logarithms[Key(peer, row.problem.types.operands_name(), sparsity, tokens)].push_back(std::log(speedup));
      }
    }
  }
  std::vector<Mean> means;
  for (const auto& [key, list] : logarithms) {
    const auto& [peer, dtype, sparsity, tokens] = key;
    const auto cases = static_cast<int>(list.size());
    means.push_back({peer, dtype, sparsity, tokens, std::exp(std::reduce(list.begin(), list.end()) / cases), cases});
  }
  return means;
}

std::vector<std::string> all_notes(const Report& report) {
  std::vector<std::string> notes = report.notes;
  const auto evicts = [](const Row& row) { return row.us && row.is_product() && Rotation(row.weight_bytes).evicts; };
  if (std::ranges::any_of(report.rows, evicts)) {
    notes.push_back(fmt::format(
        "Weights under {} MiB have only {} copies, less than {} MiB in all. The cache is emptied before each of their "
        "turns instead.",
        (kColdBytes / kMaxCopies) >> 20, kMaxCopies, kColdBytes >> 20));
  }
  add_clock_notes(report, notes);
  if (!report.baseline.empty()) notes.push_back(changes_note(report));
  return notes;
}

}  // namespace sievemm::bench
