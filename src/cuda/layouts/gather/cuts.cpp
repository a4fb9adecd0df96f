#include "cuda/layouts/gather/cuts.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/arithmetic.hpp"
#include "cuda/plan/layout_choice.hpp"

namespace sievemm::plan {
namespace {

using namespace kernels::gather;
using kernels::u32;
using std::int64_t;

constexpr int64_t kFewTokens = int64_t{kMaxPlanes} * kPlaneTokens;
/// With more nonzeros than this, many tokens are for the bitmap, and a second copy would serve nobody.
constexpr double kMaxDensityForTwoCopies = 0.025;
constexpr double kMinGainOfTwoCopies = 1.1;

/// Each block brings all of X's chunk for its band, so taller bands bring less of it. The SMs are then kept busy by
/// clusters that split k, or by blocks for further tokens.
std::vector<GatherCuts> candidates(const GatherProblem& problem, bool for_many_tokens) {
  const int64_t chunks = ceil_div(problem.columns, kPositions);
  const u32 min_parts = problem.gpu.target.has_clusters() && chunks > 1 ? 2 : 1;
  const int64_t max_parts = min_parts > 1 ? std::min<int64_t>(round_up(chunks, 2), kMaxParts) : 1;
  std::vector<GatherCuts> all;
  for (u32 parts = min_parts; parts <= max_parts; parts *= 2) {
    all.push_back(gather_cuts(problem, problem.gpu.sms_for_clusters_of(parts) / parts, parts));
  }
  if (!for_many_tokens) return all;
  for (const int blocks_a_band : {4, 8, 16}) {
    all.push_back(gather_cuts(problem, problem.gpu.multiprocessors / blocks_a_band, min_parts));
  }
  return all;
}

/// A geometric mean.
double mean_us(const GatherProblem& problem, const GatherCuts& cuts, std::span<const int64_t> tokens) {
  double logarithms = 0;
  for (const int64_t count : tokens) logarithms += std::log(gather_launches(problem, {&cuts, 1}, count).front().us);
  return std::exp(logarithms / static_cast<double>(tokens.size()));
}

GatherCuts best_cuts(const GatherProblem& problem, std::span<const int64_t> tokens) {
  return std::ranges::min(candidates(problem, tokens.back() > kFewTokens), {},
                          [&](const GatherCuts& cuts) { return mean_us(problem, cuts, tokens); });
}

}  // namespace

GatherCuts gather_cuts(const GatherProblem& problem, int64_t wave, u32 max_parts) {
  constexpr int64_t kSectorColumns = 32;
  const Target& target = problem.gpu.target;
  const u32 max_rows = max_band_rows(target.shared_bytes, target.is_hopper());
  const auto bands = [&](u32 rows) { return round_up(ceil_div(problem.rows, rows), std::max<int64_t>(wave, 1)); };
  const int64_t columns = std::max<int64_t>(problem.columns, 1);
  const int64_t chunks = round_up(ceil_div(columns, kPositions), max_parts);
  return {.bands = bands(max_rows),
          .uneven_bands = bands(max_rows * 3 / 4),
          .max_band_rows = max_rows,
          .chunk_columns = static_cast<u32>(round_up(ceil_div(columns, chunks), kSectorColumns)),
          .max_parts = max_parts};
}

std::vector<GatherCuts> gather_copies(const GatherProblem& problem, std::span<const int64_t> tokens) {
  const std::set<int64_t> counts = counts_to_weigh(tokens);
  const std::vector few(counts.begin(), counts.upper_bound(kFewTokens));
  const std::vector many(counts.upper_bound(kFewTokens), counts.end());
  const GatherCuts first = best_cuts(problem, few.empty() ? many : few);
  const double elements = static_cast<double>(problem.rows) * static_cast<double>(problem.columns);
  if (many.empty() || static_cast<double>(problem.nonzeros) > kMaxDensityForTwoCopies * elements) return {first};
  const GatherCuts second = best_cuts(problem, many);
  if (mean_us(problem, first, many) < kMinGainOfTwoCopies * mean_us(problem, second, many)) return {first};
  return {first, second};
}

}  // namespace sievemm::plan
