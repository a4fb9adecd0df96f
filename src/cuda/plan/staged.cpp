#include "cuda/plan/staged.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/device/sm90/staged_config.hpp"

namespace sievemm::plan::staged {
namespace {

using kernels::Config;
using kernels::StagedConfig;

Config config_of(kernels::Operands operands, const Default& entry) {
  return {.operands = operands,
          .rows = entry.rows,
          .tokens = entry.tokens,
          .columns = entry.atoms * operands.atom_columns(),
          .stage_columns = entry.atoms * operands.atom_columns(),
          .stages = entry.stages,
          .blocks_per_sm = entry.blocks_per_sm,
          .cluster_reduction = entry.cluster_reduction,
          .warpgroup_tiles = entry.warpgroup_tiles,
          .multicast_ctas = entry.multicast_ctas,
          .staged_tokens = entry.staged_tokens};
}

}  // namespace

std::vector<Config> configs_of(kernels::Operands operands, std::span<const Default> list) {
  const For others = operands.promotes ? For::unpromoted : For::promoted;
  std::vector<Config> configs;
  for (const Default& entry : list) {
    if (entry.suits != others) configs.push_back(config_of(operands, entry));
  }
  return configs;
}

/// On half an SM if it can, with as many stages of X as of W.
Config fit(kernels::Operands operands, TileShape block, std::optional<int> stages, bool cluster_reduction) {
  StagedConfig config{config_of(operands, {block.m, block.n, 1, 2, 0, 1, 1, 1, cluster_reduction})};
  config.columns = config.stage_columns = block.k;
  if (config.row_tiles() >= 4 && config.row_tiles() % 2 == 0 && !cluster_reduction) config.warpgroup_tiles = 2;
  if (config.broken_shape_rule()) return config;
  for (int blocks = block.n <= 32 || config.warpgroups() == 1 ? 2 : 1; blocks >= 1; --blocks) {
    config.blocks_per_sm = blocks;
    const int pairs = (config.shared_bytes() - Config::kControlBytes) / (config.stage_bytes() + config.w_stage_bytes());
    config.stages = stages.value_or(std::clamp(pairs, 2, Config::kMaxStages));
    if (!config.broken_rule()) break;
  }
  return config;
}

kernels::BrokenRule broken_rule(const Config& config) { return StagedConfig{config}.broken_rule(); }

/// A k-tile is bound by the bytes that an SM can take in, by the tensor cores, or by what one block gets from memory.
Costs costs(const Problem& problem, const Config& config, const Rates& rates) {
  const bool is_dense = config.operands.is_dense();
  const double w_bytes = StagedConfig{config}.w_stage_bytes();
  const double x_bytes = config.stage_bytes();
  // Counted in tokens. A wgmma also reads its tile of W from shared memory, which a wide dense one hides.
  const int tile_work = is_dense ? std::max(2 * config.tokens, config.tokens + 64) : config.tokens + 32;
  // A dense warpgroup with two tiles stops twice in a k-tile to promote.
  const double promoting = std::pow(rates["promoting_slowdown"], is_dense ? config.warpgroup_tiles : 1);
  const double work =
      config.row_tiles() * config.stage_atoms() * tile_work * (config.operands.promotes ? promoting : 1);
  const double taking_in_us = rates["wait_us"] + (rates["w_weight"] * w_bytes + x_bytes) / rates["intake_bytes_per_us"];
  const double streaming_us = problem.tokens <= config.tokens ? w_bytes / rates["memory_bytes_per_us"] : 0;
  const double move_accumulators_us = config.accumulator_bytes() / rates["accumulator_bytes_per_us"];
  // Beside these, other layers take whole SMs. Behind one of them, some SMs would get two of these blocks.
  const double doubling_up = config.blocks_per_sm > 1 && problem.tokens > config.tokens ? 1.3 : 1;
  return {.k_tile_us = doubling_up * std::max({taking_in_us, rates["work_us"] * work, streaming_us}),
          .sustained_k_tile_us = rates["sustained_work_us"] * work +
                                 (w_bytes + x_bytes / config.multicast_ctas) / rates["sustained_bytes_per_us"],
          .start_us = rates["start_us"],
          .tile_end_us = rates["tile_end_moves"] * move_accumulators_us,
          .move_accumulators_us = move_accumulators_us,
          .cluster_us = rates["cluster_us"],
          .large_cluster_us = rates["large_cluster_us"],
          .arrival_us = rates["arrival_us"],
          .norm_order = rates["norm_order"]};
}

}  // namespace sievemm::plan::staged
