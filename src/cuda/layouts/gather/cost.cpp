#include "cuda/layouts/gather/cost.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include "core/arithmetic.hpp"

namespace sievemm::plan {
namespace {

using namespace kernels::gather;
using kernels::u32;
using std::int64_t;

/// A block's microseconds.
struct BlockCosts {
  Block block;
  // Work, at which the blocks on an SM take turns.
  double step;
  double stretch;  ///< a row's sum in one tile
  double tile;
  // Waiting, which they do side by side.
  double start;
  double tile_wait;
  double row_wait;
};

/// `kind` starts the names of its rates.
BlockCosts block_costs(const Rates& rates, Block block, const std::string& kind) {
  const auto us = [&](const char* part) { return rates[kind + part]; };
  return {block,           us("_step_us"),      us("_stretch_us"), us("_tile_us"),
          us("_start_us"), us("_tile_wait_us"), us("_row_wait_us")};
}

/// A larger W does not stay in L2 from one wave of blocks to the next.
constexpr double kCachedBytes = 16 << 20;

/// What a copy has in all.
struct Counts {
  double bands;
  double band_rows;
  double tiles;
  double stretches;
  double steps;

  double bytes(u32 max_parts) const {
    return steps * sizeof(Step) + tiles * (sizeof(Tile) + sizeof(Carries)) +
           bands * (2 * max_parts - 1) * sizeof(Share);
  }
};

/// For a stretch whose length follows Poisson's law.
double mean_segments(double mean_nonzeros) {
  constexpr int kLong = 100;
  if (mean_nonzeros > kLong) return (mean_nonzeros + (kSegment - 1) / 2.0) / kSegment;
  double segments = 0;
  double chance = std::exp(-mean_nonzeros);
  for (int count = 1; count < 2 * kLong; ++count) {
    chance *= mean_nonzeros / count;
    segments += chance * static_cast<double>(ceil_div(count, kSegment));
  }
  return segments;
}

Counts counts_of(const GatherProblem& problem, const GatherCuts& cuts) {
  const auto rows = static_cast<double>(problem.rows);
  const auto chunks = static_cast<double>(ceil_div(problem.columns, cuts.chunk_columns));
  const auto bands = static_cast<double>(std::min(cuts.bands, ceil_div(problem.rows, 2)));
  const double band_rows = rows / std::max(bands, 1.0);
  const double mean = static_cast<double>(problem.nonzeros) / std::max(rows * chunks, 1.0);
  const double tiles = bands * chunks * -std::expm1(-mean * band_rows);
  const double segments = rows * chunks * mean_segments(mean) + tiles * (kWarpTracks - 1) / 2;
  return {bands, band_rows, tiles, rows * chunks * -std::expm1(-mean), std::max(segments / kWarpTracks, tiles)};
}

int blocks_on_an_sm(Block block, const Target& target, double band_rows) {
  const int bytes = block.shared_bytes(true, static_cast<u32>(std::ceil(band_rows)));
  return target.is_hopper() && block.shares_sm && 2 * bytes + Target::kReservedSharedBytes <= target.shared_bytes ? 2
                                                                                                                  : 1;
}

double launch_us(const Gpu& gpu, const Rates& rates, const Counts& all, const BlockCosts& costs, u32 parts,
                 int64_t tokens) {
  const auto groups = static_cast<double>(ceil_div(tokens, int64_t{costs.block.planes} * kPlaneTokens));
  const double waves = std::ceil(all.bands * parts * groups / static_cast<double>(gpu.sms_for_clusters_of(parts)));
  const double tiles = std::ceil(all.tiles / std::max(all.bands * parts, 1.0));
  const double share = tiles / std::max(all.tiles, 1.0);
  const double work = share * (costs.step * all.steps + costs.stretch * all.stretches) + costs.tile * tiles;
  const double wait =
      costs.start + costs.tile_wait * tiles + costs.row_wait * all.band_rows + rates["cluster_us"] * std::log2(parts);
  const double busy = waves * work + std::ceil(waves / blocks_on_an_sm(costs.block, gpu.target, all.band_rows)) * wait;

  const double bytes = all.steps * sizeof(Step);
  const double reads = bytes > kCachedBytes ? std::min(groups, waves) : 1;
  const double memory = reads * bytes / (kShareOfPeakBandwidth * gpu.peak_bytes_per_us);
  return rates["launch_us"] + std::sqrt(std::hypot(busy * busy, memory * memory));
}

}  // namespace

double gather_bytes(const GatherProblem& problem, std::span<const GatherCuts> copies) {
  double bytes = 0;
  for (const GatherCuts& cuts : copies) bytes += counts_of(problem, cuts).bytes(cuts.max_parts);
  return bytes;
}

std::vector<GatherLaunch> gather_launches(const GatherProblem& problem, std::span<const GatherCuts> copies,
                                          int64_t tokens) {
  const Rates rates(Layout::gather, problem.trial_rates);
  std::vector<GatherLaunch> launches;
  for (std::size_t copy = 0; copy < copies.size(); ++copy) {
    const Counts counts = counts_of(problem, copies[copy]);
    const bool two_fit = blocks_on_an_sm(kWide, problem.gpu.target, counts.band_rows) == 2;
    const BlockCosts wide = two_fit ? block_costs(rates, kWide, "wide") : block_costs(rates, kWideAndAlone, "alone");
    for (const BlockCosts& costs : {block_costs(rates, kNarrow, "narrow"), wide}) {
      if (costs.block.planes > ceil_div(tokens, kPlaneTokens)) continue;
      for (u32 parts = 1; parts <= copies[copy].max_parts; parts *= 2) {
        launches.push_back({copy, costs.block, parts, launch_us(problem.gpu, rates, counts, costs, parts, tokens)});
      }
    }
  }
  std::ranges::stable_sort(launches, {}, &GatherLaunch::us);
  return launches;
}

std::string describe(const GatherLaunch& launch, std::span<const GatherCuts> copies) {
  return fmt::format("gather {} bands by {} columns, {} tokens, split-K {}", copies[launch.copy].bands,
                     copies[launch.copy].chunk_columns, launch.block.planes * kPlaneTokens, launch.parts);
}

}  // namespace sievemm::plan
