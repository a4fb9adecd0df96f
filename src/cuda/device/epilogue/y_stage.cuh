#pragma once

#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/ptx/tma.cuh"
#include "cuda/device/scheduler/cta.cuh"

namespace sievemm::kernels {

/// A warpgroup's room for 16-bit results, from which TMA takes them to Y in whole lines while the next tile
/// is multiplied. A warp's own stores would write 32 bytes at a time, and the tensor cores would wait for them.
template <Config kConfig>
class YStage {
 public:
  static constexpr int kPairs = kConfig.piece_tokens() / 4;

  /// `memory` has the room of all warpgroups.
  __device__ YStage(const TensorMap& y, u32 memory, u32 warp)
      : y_(y), room_(memory + warp / kWarpgroupWarps * kConfig.staged_tokens * kSwizzleBytes), warp_(warp) {}

  /// For the whole warpgroup, with each piece of 64 rows in turn. The piece starts `offset` tokens after `first_token`.
  __device__ void put(const uint2 (&bits)[kPairs], u32 top, u32 first_token, u32 offset) const {
    constexpr u32 kTokens = kConfig.staged_tokens;
    const u32 in_stage = offset % kTokens;
    if (in_stage == 0) {
      drain();
      ptx::sync_warpgroup(warp_ / kWarpgroupWarps);
    }
    const u32 row = own_row<kConfig>();
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      // The swizzle spreads a warp's four tokens over all banks.
      const u32 line = threadIdx.x % 4 * 2 + pair % 2;
      const u32 first = room_ + line * kSwizzleBytes + (row * 2 ^ line * 16);
      ptx::store_shared(first + (in_stage + pair / 2 * 8) * kSwizzleBytes, bits[pair].x);
    }
    if (in_stage + kConfig.piece_tokens() < kTokens) return;
    ptx::publish_to_tma();
    ptx::sync_warpgroup(warp_ / kWarpgroupWarps);
    if (warp_ % kWarpgroupWarps == 0 && ptx::elect()) {
      ptx::store_box(y_, top, first_token + offset - in_stage, room_);
    }
    __syncwarp();  // or ptxas takes the warp for divergent in the main loop too
  }

  /// The storing thread returns when TMA has read the room. A block must not exit before that.
  __device__ static void drain() { ptx::wait_for_stores(); }

 private:
  const TensorMap& y_;
  u32 room_;
  u32 warp_;
};

}  // namespace sievemm::kernels
