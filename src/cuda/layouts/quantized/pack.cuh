// From a quantised matrix on the GPU to the layout of tile.hpp. A block takes a tile.
#pragma once

#include "cuda/layouts/quantized/tile_codec.hpp"

namespace sievemm::kernels::quantized {

/// `lengths` gets the nonzeros of each run. Returns whether the tile violates the 2:4 pattern.
inline __device__ bool count_runs(const TileWriter& tile, u32 (&lengths)[kWarpgroupThreads]) {
  const TileCensus own = tile.count(bitmap::thread_of_run(static_cast<int>(threadIdx.x)));
  lengths[threadIdx.x] = own.nonzeros;
  return __syncthreads_or(own.violates_pattern ? 1 : 0) != 0;
}

__global__ void __launch_bounds__(kWarpgroupThreads)
    count_tiles(const __grid_constant__ CodeMatrix matrix, const u32 column_tiles, TileCensus* tiles) {
  __shared__ u32 lengths[kWarpgroupThreads];
  const bool violates = count_runs({matrix, blockIdx.x / column_tiles, blockIdx.x % column_tiles}, lengths);
  if (threadIdx.x == 0) tiles[blockIdx.x] = {bitmap::sum_of_first(lengths, kWarpgroupThreads), violates};
}

/// `tiles` start as zeros. Only a bitmap has `offsets`, and a block past its last tile, which writes the empty one.
__global__ void __launch_bounds__(kWarpgroupThreads)
    write_tiles(const __grid_constant__ CodeMatrix matrix, const u32 column_tiles, const u64* offsets, u8* tiles) {
  __shared__ u32 lengths[kWarpgroupThreads];
  const TileWriter tile(matrix, blockIdx.x / column_tiles, blockIdx.x % column_tiles);
  if (offsets == nullptr) {
    return tile.write(static_cast<int>(threadIdx.x), tiles + u64{blockIdx.x} * matrix.format.fixed_bytes(), 0, nullptr);
  }
  count_runs(tile, lengths);
  tile.write(bitmap::thread_of_run(static_cast<int>(threadIdx.x)), tiles + offsets[blockIdx.x],
             static_cast<u32>(offsets[blockIdx.x + 1] - offsets[blockIdx.x]), lengths);
}

}  // namespace sievemm::kernels::quantized
