#include "cuda/plan/sm80.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cuda/layouts/split/remainders.hpp"

namespace sievemm::plan::sm80 {
namespace {

using kernels::Config;
using kernels::Extents;
using kernels::Family;
using kernels::Operands;
using kernels::Sm80Config;

/// K counts bytes of X, so that one list serves every type.
struct Default {
  Extents block;
  Extents warp;
  int stages;
  int blocks_per_sm;
};

// clang-format off
constexpr std::array kDense = std::to_array<Default>({
    //    block            warp       stages  per SM
    {{ 64,   8, 128}, {16,  8, 128},      5,      2},
    {{ 64,  16, 128}, {16, 16, 128},      4,      2},
    {{ 64,  32, 128}, {32, 16, 128},      4,      2},
    {{ 64,  64, 128}, {32, 32, 128},      3,      2},
    {{128,  64,  64}, {64, 32,  64},      4,      2},
    {{128, 128,  64}, {64, 64,  64},      3,      2},
});
// Widening fp8, or moving its accumulators, leaves no registers for so large a warp.
constexpr Default kWidestInFp8{{128, 128, 64}, {64, 32, 64}, 4, 1};
constexpr std::array kTwoOfFour = std::to_array<Default>({
    {{ 64,   8, 256}, {16,  8, 256},      4,      2},
    {{ 64,  16, 256}, {16, 16, 256},      3,      2},
    {{128,  32, 128}, {32, 32, 128},      3,      2},
    {{128,  64, 128}, {64, 32, 128},      4,      1},
    {{128, 128, 128}, {64, 32, 128},      3,      1},
});
// A warp is as wide as it can be, since each expands its rows for itself.
constexpr std::array kBitmap = std::to_array<Default>({
    {{ 64,   8, 512}, {16,   8, 512},     2,      2},
    {{ 64,  16, 256}, {16,  16, 256},     2,      2},
    {{ 64,  32, 128}, {16,  32, 128},     2,      2},
    {{128,  64, 128}, {16,  64, 128},     3,      1},
    {{128, 128,  64}, {32,  64,  64},     3,      1},
});
// The widest gives a thread 8 rows by 8 tokens.
constexpr std::array kFullF32 = std::to_array<Default>({
    {{ 64,   8, 128}, {16,  8, 128},      5,      2},
    {{ 64,  16, 128}, {32, 16,  64},      4,      2},
    {{ 64,  32, 128}, {32, 32,  64},      4,      2},
    {{128,  64, 128}, {64, 32,  64},      3,      1},
    {{128, 128, 128}, {64, 32, 128},      3,      1},
});
// clang-format on

std::span<const Default> list_for(Operands operands) {
  if (operands.family == Family::bitmap) return kBitmap;
  if (operands.full_f32) return kFullF32;
  if (operands.family == Family::dense) return kDense;
  return kTwoOfFour;
}

Extents extents_of(TileShape shape) { return {shape.m, shape.n, shape.k}; }
TileShape block_of(const Config& config) { return {config.rows, config.tokens, config.columns}; }

/// The longest that divides k.
Extents instruction_for(Operands operands, int k) {
  const int longest = kernels::longest_instruction(operands);
  return {kernels::kStripRows, kernels::kGroupTokens,
          k % longest == 0 ? longest : kernels::shortest_instruction(operands)};
}

Sm80Config config_of(Operands operands, Extents block, Extents warp, Extents instruction, int stages) {
  return {{.operands = operands,
           .rows = block.m,
           .tokens = block.n,
           .columns = block.k,
           .stages = stages,
           .warp = warp,
           .instruction = instruction}};
}

/// What a warp loads for each product, with a price on too few warps and on spills.
double burden(const Sm80Config& config) {
  const double w_price = config.operands.family == Family::bitmap ? 4 : 1;
  const double loads = w_price / config.warp.n + 1.0 / config.warp.m;
  return loads * std::max(1.0, 4.0 / config.consumer_warps()) * (config.spills() ? 100 : 1);
}

/// For a config whose warp is one instruction wide and high, which it keeps if no other is allowed.
Extents best_warp(Sm80Config config) {
  Extents best = config.warp;
  double least = std::numeric_limits<double>::infinity();
  for (int m = kernels::kStripRows; m <= std::min(config.rows, Sm80Config::kMaxSide); m += kernels::kStripRows) {
    for (int n = kernels::kGroupTokens; n <= std::min(config.tokens, Sm80Config::kMaxSide);
         n += kernels::kGroupTokens) {
      config.warp = {m, n, config.columns};
      if (config.broken_shape_rule() || burden(config) >= least) continue;
      least = burden(config);
      best = config.warp;
    }
  }
  return best;
}

}  // namespace

std::vector<Config> defaults(Operands operands) {
  const auto in_columns = [&](Extents shape) { return Extents{shape.m, shape.n, shape.k / bytes_of(operands.x)}; };
  std::vector<Config> configs;
  for (const Default& listed : list_for(operands)) {
    const Default& entry = is_fp8(operands.x) && &listed == &kDense.back() ? kWidestInFp8 : listed;
    const Extents warp = in_columns(entry.warp);
    configs.push_back(
        config_of(operands, in_columns(entry.block), warp, instruction_for(operands, warp.k), entry.stages));
    configs.back().blocks_per_sm = entry.blocks_per_sm;
  }
  return configs;
}

Config fit(Operands operands, const Target& target, TileShape block, const PlanOptions& options) {
  const Extents warp =
      extents_of(options.warp.value_or(TileShape{kernels::kStripRows, kernels::kGroupTokens, block.k}));
  if (warp == Extents{}) refuse("The warp 0x0x0 is empty. Name a multiple of the instruction, such as 64x32x32.");
  const Extents instruction =
      options.instruction ? extents_of(*options.instruction) : instruction_for(operands, warp.k);
  Sm80Config config = config_of(operands, extents_of(block), warp, instruction, options.stages.value_or(4));
  if (!options.warp) config.warp = best_warp(config);
  while (!options.stages && config.stages > 2 && config.broken_rule(target.shared_bytes)) --config.stages;
  return config;
}

std::vector<Config> configs_asked_for(Operands operands, const Target& target, const PlanOptions& options) {
  std::vector<Config> configs;
  for (Config config : defaults(operands)) {
    if (options.block && *options.block != block_of(config)) continue;
    if (options.warp && extents_of(*options.warp) != config.warp) continue;
    if (options.instruction) config.instruction = extents_of(*options.instruction);
    config.stages = options.stages.value_or(config.stages);
    configs.push_back(config);
  }
  if (!configs.empty()) return configs;
  if (options.block) return {fit(operands, target, *options.block, options)};

  // Only the warp is named. A block of one comes first, as the rule that it breaks is the warp's own.
  const TileShape warp = options.warp.value_or(TileShape{});
  const Config alone = fit(operands, target, warp, options);
  if (Sm80Config{alone}.broken_rule(target.shared_bytes)) return {alone};
  for (const auto& [down, across] : {std::pair{4, 1}, {2, 2}, {4, 2}}) {
    const Config config = fit(operands, target, {warp.m * down, warp.n * across, warp.k}, options);
    if (!Sm80Config{config}.broken_rule(target.shared_bytes)) configs.push_back(config);
  }
  return configs.empty() ? std::vector{alone} : configs;
}

int resident_blocks(const Config& config, const Target& target) {
  const Sm80Config warp{config};
  const auto registers = static_cast<int>(round_up(std::min(warp.registers_needed(), warp.register_limit()), 8));
  const int warps = std::min(512 / registers * 4, target.resident_warps);
  const int by_memory =
      (target.shared_bytes + Target::kReservedSharedBytes) / (warp.shared_bytes() + Target::kReservedSharedBytes);
  return std::min({warps / config.consumer_warps(), by_memory, target.resident_blocks});
}

/// A k-tile is bound by multiplying, by reading shared memory or by what an SM takes in. The figures are an A100's
/// nominal rates, not timings.
Costs costs(const Problem& problem, const Config& config) {
  constexpr double kCyclesPerUs = 1400;
  const Sm80Config warp{config};
  const Family family = config.operands.family;
  const int chunks = warp.chunks_of(config.columns);
  const double strips = static_cast<double>(config.rows) / kernels::kStripRows * chunks;
  const double groups = static_cast<double>(config.tokens) / kernels::kGroupTokens * chunks;
  const double cycles_each = (config.operands.full_f32 ? 6 : 1) * (config.operands.is_structured() ? 0.5 : 1);
  const double multiplying = strips * groups / chunks * cycles_each * (warp.spills() ? 4 : 1);
  const double expanding = config.operands.full_f32 ? 16 : 5;  // there the lanes also exchange every weight
  const double reading = strips * warp.warps().n * (family == Family::bitmap ? expanding : 2) + groups * warp.warps().m;
  const double w_share = static_cast<double>(config.rows) * config.columns /
                         std::max(1.0, static_cast<double>(problem.rows) * static_cast<double>(problem.columns));
  // A k-tile that touches any remainder of a split matrix is taken twice.
  const int tiles = kernels::units_touched(config.rows, kernels::kWarpgroupRows) * warp.metadata_atoms();
  const double visits = 2 - std::pow(1 - violating_share(problem), tiles);
  const double w_bytes = std::min(w_share, 1.0) * static_cast<double>(problem.w_bytes);
  const double taking_in = (w_bytes + visits * warp.x_stage_bytes()) / 24;
  // On the CUDA cores, requesting the copies takes issue slots from the multiplies. That share is timed on an H100.
  const double requesting = config.operands.full_f32 ? taking_in / 2 : 0;
  const double computing = visits * std::max(multiplying + requesting, reading);
  const double k_tile_us = (std::max(computing, taking_in) + 20 * visits) / kCyclesPerUs;
  const double move_accumulators_us = config.rows * config.tokens * 4 / 40'000.0;
  return {.k_tile_us = k_tile_us,
          .sustained_k_tile_us = k_tile_us / 2,
          .start_us = 1.5,
          .tile_end_us = move_accumulators_us,
          .move_accumulators_us = move_accumulators_us,
          .arrival_us = 2,
          .norm_order = 3};
}

}  // namespace sievemm::plan::sm80
