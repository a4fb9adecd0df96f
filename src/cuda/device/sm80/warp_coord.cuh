#pragma once

#include "cuda/device/sm80/config.hpp"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

/// Where this warp's part starts in a block of the sm80 kernel. Warps go down the rows, then across, then along k.
template <Config kConfig>
struct WarpCoord {
  static constexpr Extents kWarps = Sm80Config{kConfig}.warps();

  __device__ static u32 index() { return threadIdx.x / kWarpThreads; }
  __device__ static u32 share_of_k() { return index() / (kWarps.m * kWarps.n) % kWarps.k; }

  __device__ static u32 row() { return index() % kWarps.m * kConfig.warp.m; }
  __device__ static u32 token() { return index() / kWarps.m % kWarps.n * kConfig.warp.n; }
  __device__ static u32 chunk() { return share_of_k() * Sm80Config{kConfig}.chunks_of(kConfig.warp.k); }
};

}  // namespace sievemm::kernels
