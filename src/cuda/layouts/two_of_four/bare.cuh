// Keeps a bare buffer that another library wrote, or none, from giving a wrong product.
#pragma once

#include "cuda/device/warp.cuh"
#include "cuda/layouts/two_of_four/tile.hpp"

namespace sievemm::kernels {

/// Each lane looks at a word of the first tile's metadata. Only a launch that has ended may have written it.
inline __device__ bool looks_packed(const TiledMatrix& w, u64 origin) {
  const auto* metadata = reinterpret_cast<const volatile u32*>(w.tiles + origin + w.kept.bytes);
  return two_of_four::is_stored_metadata(metadata[lane_index()]);
}

/// For a warp of every product. It can't say why: ptxas serialises the wgmma of a kernel that makes a call.
inline __device__ void trap_unless_packed(const TiledMatrix& w, u64 origin) {
  if (!looks_packed(w, origin)) __trap();
}

/// For one warp. A template, so that only the unit that names it holds the call.
template <int = 0>
__global__ void assert_packed(const TiledMatrix w, const u64 origin) {
  if (!__all_sync(kAllLanes, looks_packed(w, origin)) && lane_index() == 0) {
    __assertfail("sievemm compressed this 2:4 matrix; it can't read another library's, so compress the pruned one here",
                 "sievemm", 0, "matmul", 1);
  }
}

}  // namespace sievemm::kernels
