#include "cuda/plan/sm80.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cuda/layouts/ops.hpp"

namespace sievemm::plan::sm80 {
namespace {

using kernels::Config;
using kernels::Extents;
using kernels::Operands;
using kernels::Sm80Config;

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
  const double w_price = config.operands.is_in_registers() ? 4 : 1;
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

std::vector<Config> configs_of(Operands operands, std::span<const Default> list) {
  const auto in_columns = [&](Extents shape) { return Extents{shape.m, shape.n, shape.k / bytes_of(operands.x)}; };
  std::vector<Config> configs;
  for (const Default& entry : list) {
    const Extents warp = in_columns(entry.warp);
    configs.push_back(
        config_of(operands, in_columns(entry.block), warp, instruction_for(operands, warp.k), entry.stages));
    configs.back().blocks_per_sm = entry.blocks_per_sm;
  }
  return configs;
}

std::vector<Config> defaults(Operands operands) { return gpu::tiled_ops_of(operands).sm80.defaults(operands); }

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
Costs costs_with_visits(const Problem& problem, const Config& config, double visits) {
  constexpr double kCyclesPerUs = 1400;
  const Sm80Config warp{config};
  const int chunks = warp.chunks_of(config.columns);
  const double strips = static_cast<double>(config.rows) / kernels::kStripRows * chunks;
  const double groups = static_cast<double>(config.tokens) / kernels::kGroupTokens * chunks;
  const double cycles_each = (config.operands.full_f32 ? 6 : 1) * (config.operands.is_sparse() ? 0.5 : 1);
  const double multiplying = strips * groups / chunks * cycles_each * (warp.spills() ? 4 : 1);
  const double expanding = config.operands.full_f32 ? 16 : 5;  // there the lanes also exchange every weight
  const double reading =
      strips * warp.warps().n * (config.operands.is_in_registers() ? expanding : 2) + groups * warp.warps().m;
  const double w_share = static_cast<double>(config.rows) * config.columns /
                         std::max(1.0, static_cast<double>(problem.rows) * static_cast<double>(problem.columns));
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

Costs costs(const Problem& problem, const Config& config) { return costs_with_visits(problem, config, 1); }

}  // namespace sievemm::plan::sm80
