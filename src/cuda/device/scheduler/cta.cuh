#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/device/config.hpp"
#include "cuda/device/ptx/tma.cuh"
#include "cuda/device/ptx/wgmma.cuh"

namespace sievemm::kernels {

/// A block's place in the schedule. There, the blocks of a multicast cluster count as one CTA.
template <Config kConfig>
struct Cta {
  u32 index;
  u32 member;  ///< of its multicast cluster

  __device__ explicit Cta(const ProductArguments& job)
      : index((blockIdx.x - job.idle_blocks) / kConfig.multicast_ctas), member(blockIdx.x % kConfig.multicast_ctas) {}

  /// This block's first tile of 64 rows in an output tile.
  __device__ u32 first_row_tile(u32 row_block) const {
    return (row_block * kConfig.multicast_ctas + member) * kConfig.row_tiles();
  }
};

/// The part of W that a warpgroup multiplies into its accumulators.
struct Stretch {
  u32 matrix;
  u32 tokens;  ///< only in a grouped product
  u32 top;
  u32 first_k_tile;
  u32 k_tiles;
};

/// One batch of wgmma, which start<width>() starts, in the narrowest of a tile's widths that holds the tokens. Only
/// this has a copy for each: with a copy of the whole main loop, ptxas runs out of registers.
template <Config kConfig, int kMin = 1, int kMax = kConfig.tokens / kConfig.width_step(), class Start>
__device__ void multiply_in_width(u32 tokens, Start start) {
  constexpr int kMiddle = (kMin + kMax) / 2;
  if constexpr (kMin == kMax) {
    ptx::begin_multiplies();
    start.template operator()<kMax * kConfig.width_step()>();
    ptx::commit_multiplies();
  } else if (tokens <= kMiddle * kConfig.width_step()) {
    multiply_in_width<kConfig, kMin, kMiddle>(tokens, start);
  } else {
    multiply_in_width<kConfig, kMiddle + 1, kMax>(tokens, start);
  }
}

/// The first of a thread's two neighbouring rows among its warpgroup's 64.
inline __device__ u32 own_row() { return ptx::fresh_thread_index() % kWarpgroupThreads / 4 * 2; }

/// W should not push X and Y out of L2, so it is the first to leave. But if X is too large to stay anyway, W must last
/// until every block with its rows has read it. Multicast clusters move along k closely enough not to need that.
template <Config kConfig>
__device__ u64 policy_for_weights(const Schedule& schedule) {
  if (kConfig.grouped) return ptx::evict_first();  // only a few matrices' tokens are in use at a time
  constexpr u64 kMaxXBytes = 20'000'000;           // of an H100's 50 MB of L2, whose halves may each hold a copy
  constexpr u32 kKTileBytes = kConfig.tokens * kConfig.columns * bytes_of(kConfig.operands.x);
  const bool x_can_stay = u64{schedule.token_blocks} * schedule.k_tiles <= kMaxXBytes / kKTileBytes;
  const bool w_may_leave = kConfig.multicast_ctas > 1 || schedule.token_blocks == 1 || x_can_stay;
  return w_may_leave ? ptx::evict_first() : ptx::evict_normally();
}

}  // namespace sievemm::kernels
