// What planning needs to know of the sm90 kernels whose W stays in shared memory: see device/sm90/staged_weights.cuh.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "cuda/plan/costs.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan::staged {

/// Which operands a config suits. Promoting takes a second set of accumulators, which leaves room for fewer.
enum class For : std::uint8_t { all, promoted, unpromoted };

/// An entry of a layout's defaults. K counts swizzle atoms, so that one list serves every type.
///
/// The blocks of one width all take half of an SM, or all a whole one. One that took half, launched right behind one
/// that did not, would find whole SMs free and put two blocks on each.
struct Default {
  int rows;
  int tokens;
  int atoms;
  int stages;
  int staged_tokens;
  int warpgroup_tiles;
  int multicast_ctas;
  int blocks_per_sm;
  bool cluster_reduction;
  For suits = For::all;
};

std::vector<kernels::Config> configs_of(kernels::Operands operands, std::span<const Default> list);

// As in gpu::TiledOps.
kernels::Config fit(kernels::Operands operands, TileShape block, std::optional<int> stages, bool cluster_reduction);
kernels::BrokenRule broken_rule(const kernels::Config& config);

/// The rates are:
///
///   wait_us                     in each k-tile
///   intake_bytes_per_us         of an SM
///   w_weight                    a byte of W comes from memory, and counts as this many of X from L2
///   memory_bytes_per_us         of one block
///   work_us                     of the tensor cores, for a token of one tile
///   promoting_slowdown          of that work
///   sustained_work_us           the same at the power limit, where bytes cost time too:
///   sustained_bytes_per_us      of each SM
///   accumulator_bytes_per_us    to or from shared or scratch memory
///   tile_end_moves              such moves, as which the epilogue counts
///
/// and start_us, cluster_us, large_cluster_us, arrival_us and norm_order, as in Costs.
Costs costs(const Problem& problem, const kernels::Config& config, const Rates& rates);

}  // namespace sievemm::plan::staged
