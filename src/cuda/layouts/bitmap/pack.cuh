// Between a dense matrix on the GPU and the bitmap layout. A block takes a tile, and a thread one run of it.
#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/layouts/bitmap/dense_tile.hpp"

namespace sievemm::kernels {

/// `lengths` gets the nonzeros in each run.
template <class Word>
__device__ void count_runs(const DenseTile<Word>& tile, u32 (&lengths)[kWarpgroupThreads]) {
  lengths[threadIdx.x] = bitmap::count_run<Word>(tile, bitmap::thread_of_run(static_cast<int>(threadIdx.x)));
  __syncthreads();
}

inline __device__ u32 sum_of_first(const u32* lengths, u32 runs) {
  u32 sum = 0;
  for (u32 run = 0; run < runs; ++run) sum += lengths[run];
  return sum;
}

template <class Word>
__global__ void __launch_bounds__(kWarpgroupThreads)
    count_bitmap_tiles(const DenseMatrix<Word> matrix, const u32 column_tiles, u32* nonzeros) {
  __shared__ u32 lengths[kWarpgroupThreads];
  count_runs(DenseTile(matrix, blockIdx.x / column_tiles, blockIdx.x % column_tiles), lengths);
  if (threadIdx.x == 0) nonzeros[blockIdx.x] = sum_of_first(lengths, kWarpgroupThreads);
}

/// A block past the matrix's last tile finds only zeros, and so writes the empty tile.
template <class Word>
__global__ void __launch_bounds__(kWarpgroupThreads)
    write_bitmap_tiles(const DenseMatrix<Word> matrix, const u32 column_tiles, const u64* offsets, u8* tiles) {
  __shared__ u32 lengths[kWarpgroupThreads];
  __shared__ uint4 packed[bitmap::kFormatOf<Word>.full_tile_bytes() / sizeof(uint4)];
  const DenseTile tile(matrix, blockIdx.x / column_tiles, blockIdx.x % column_tiles);
  const auto bytes = static_cast<u32>(offsets[blockIdx.x + 1] - offsets[blockIdx.x]);
  for (u32 i = threadIdx.x; i < bytes / sizeof(uint4); i += kWarpgroupThreads) packed[i] = {0, 0, 0, 0};
  count_runs(tile, lengths);
  bitmap::Runs<Word>::write(tile, bitmap::thread_of_run(static_cast<int>(threadIdx.x)),
                            sum_of_first(lengths, threadIdx.x), reinterpret_cast<Word*>(packed), bytes);
  __syncthreads();
  auto* destination = reinterpret_cast<uint4*>(tiles + offsets[blockIdx.x]);
  for (u32 i = threadIdx.x; i < bytes / sizeof(uint4); i += kWarpgroupThreads) destination[i] = packed[i];
}

/// `dense` has `rows` by `columns` elements without gaps.
template <class Word>
__global__ void __launch_bounds__(kWarpgroupThreads)
    expand_bitmap_tiles(const TiledMatrix w, const u32 rows, const u32 columns, Word* dense) {
  const u32 top = blockIdx.x / w.column_tiles * bitmap::kTileRows;
  const u32 left = blockIdx.x % w.column_tiles * bitmap::kFormatOf<Word>.columns();
  const u64 offset = w.offsets[blockIdx.x];
  bitmap::Runs<Word>::read(reinterpret_cast<const Word*>(w.tiles + offset),
                           static_cast<u32>(w.offsets[blockIdx.x + 1] - offset), static_cast<int>(threadIdx.x),
                           [&](int row, int column, Word weight) {
                             if (top + row < rows && left + column < columns)
                               dense[u64{top + row} * columns + left + column] = weight;
                           });
}

}  // namespace sievemm::kernels
