#include "cuda/plan/staged_costs.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/device/sm90/staged_config.hpp"
#include "cuda/layouts/split/remainders.hpp"

namespace sievemm::plan {
namespace {

using kernels::Config;
using kernels::StagedConfig;

/// Fitted so that the planner's choice is near the best, on layers of 1024 to 28672 rows with 1 to 2048 tokens.
struct Rates {
  double wait_us;                 ///< in each k-tile
  double intake_bytes_per_us;     ///< of an SM
  double w_weight;                ///< a byte of W comes from memory, and counts as this many of X from L2
  double memory_bytes_per_us;     ///< of one block
  double work_us;                 ///< of the tensor cores
  double promoting_slowdown;      ///< of that work
  double sustained_work_us;       ///< at the power limit, where bytes cost time too:
  double sustained_bytes_per_us;  ///< of each SM
  double start_us;
  double accumulator_bytes_per_us;
  double tile_end_moves;
  double cluster_us;
  double large_cluster_us;
  double arrival_us;
  double norm_order;
};

constexpr Rates kDenseRates{.wait_us = 0.0285,
                            .intake_bytes_per_us = 204'000,
                            .w_weight = 1.8,
                            .memory_bytes_per_us = 75'000,
                            .work_us = 0.000433,
                            .promoting_slowdown = 1.05,
                            .sustained_work_us = 0.000519,
                            .sustained_bytes_per_us = 311'000,
                            .start_us = 0.9,
                            .accumulator_bytes_per_us = 48'500,
                            .tile_end_moves = 2.6,
                            .cluster_us = 1.4,
                            .large_cluster_us = 0.5,
                            .arrival_us = 3.5,
                            .norm_order = 3};

constexpr Rates kTwoOfFourRates{.wait_us = 0.052,
                                .intake_bytes_per_us = 172'000,
                                .w_weight = 1.93,
                                .memory_bytes_per_us = 59'500,
                                .work_us = 0.000554,
                                .promoting_slowdown = 1.15,
                                .sustained_work_us = 0.000535,
                                .sustained_bytes_per_us = 305'000,
                                .start_us = 1.25,
                                .accumulator_bytes_per_us = 62'500,
                                .tile_end_moves = 2.1,
                                .cluster_us = 0.52,
                                .large_cluster_us = 0.39,
                                .arrival_us = 2.6,
                                .norm_order = 4};

}  // namespace

/// A k-tile is bound by the bytes that an SM can take in, by the tensor cores, or by what one block gets from memory.
Costs staged_costs(const Problem& problem, const Config& config) {
  const bool is_dense = StagedConfig{config}.is_dense();
  const Rates& rates = is_dense ? kDenseRates : kTwoOfFourRates;
  const double w_bytes = StagedConfig{config}.w_stage_bytes();
  const double x_bytes = config.stage_bytes();
  // Counted in tokens. A wgmma also reads its tile of W from shared memory, which a wide dense one hides.
  const int tile_work = is_dense ? std::max(2 * config.tokens, config.tokens + 64) : config.tokens + 32;
  // A dense warpgroup with two tiles stops twice in a k-tile to promote.
  const double promoting = std::pow(rates.promoting_slowdown, is_dense ? config.warpgroup_tiles : 1);
  const double work =
      config.row_tiles() * config.stage_atoms() * tile_work * (config.operands.promotes ? promoting : 1);
  const double taking_in_us = rates.wait_us + (rates.w_weight * w_bytes + x_bytes) / rates.intake_bytes_per_us;
  const double streaming_us = problem.tokens <= config.tokens ? w_bytes / rates.memory_bytes_per_us : 0;
  const double move_accumulators_us = config.accumulator_bytes() / rates.accumulator_bytes_per_us;
  // Beside these, other layers take whole SMs. Behind one of them, some SMs would get two of these blocks.
  const double doubling_up = config.blocks_per_sm > 1 && problem.tokens > config.tokens ? 1.3 : 1;
  return {.k_tile_us = doubling_up * std::max({taking_in_us, rates.work_us * work, streaming_us}),
          .sustained_k_tile_us = rates.sustained_work_us * work +
                                 (w_bytes + x_bytes / config.multicast_ctas) / rates.sustained_bytes_per_us,
          .start_us = rates.start_us,
          .tile_end_us = rates.tile_end_moves * move_accumulators_us,
          .move_accumulators_us = move_accumulators_us,
          .cluster_us = rates.cluster_us,
          .large_cluster_us = rates.large_cluster_us,
          .arrival_us = rates.arrival_us,
          .norm_order = rates.norm_order};
}

/// A remainder is one more tile to load and multiply, but no more X. Its stage is another round of barriers.
Costs split_costs(const Problem& problem, const Config& config) {
  constexpr double kStageUs = 0.03;
  Costs split = staged_costs(problem, config);
  const int tiles = config.row_tiles() * config.stage_atoms();
  split.remainder_us = split.k_tile_us / tiles + kStageUs;
  split.sustained_k_tile_us *= 1 + violating_share(problem);
  return split;
}

}  // namespace sievemm::plan
