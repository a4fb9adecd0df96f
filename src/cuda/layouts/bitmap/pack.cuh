// Between a dense matrix on the GPU and the tiles of a Codec: the bitmap's or the hybrid layout's. A block takes a
// tile.
#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/layouts/hybrid/codec.hpp"

namespace sievemm::kernels {

template <class Codec>
__device__ void count_threads(const DenseTile<typename Codec::Word>& tile, u32 (&counts)[kWarpgroupThreads]) {
  const auto thread = static_cast<int>(threadIdx.x);
  counts[bitmap::run_of_thread(thread)] = Codec::count(tile, thread);
  __syncthreads();
}

template <class Codec>
__global__ void __launch_bounds__(kWarpgroupThreads)
    measure_tiles(const DenseMatrix<typename Codec::Word> matrix, const u32 column_tiles, bitmap::TileSize* sizes) {
  __shared__ u32 counts[kWarpgroupThreads];
  count_threads<Codec>({matrix, blockIdx.x / column_tiles, blockIdx.x % column_tiles}, counts);
  if (threadIdx.x == 0) sizes[blockIdx.x] = Codec::size_of(counts);
}

/// Its shared memory holds the largest tile. A block past the matrix's last tile finds only zeros, and so writes the
/// empty tile.
template <class Codec>
__global__ void __launch_bounds__(kWarpgroupThreads)
    write_tiles(const DenseMatrix<typename Codec::Word> matrix, const u32 column_tiles, const u64* offsets, u8* tiles) {
  __shared__ u32 counts[kWarpgroupThreads];
  extern __shared__ uint4 packed[];
  const DenseTile tile(matrix, blockIdx.x / column_tiles, blockIdx.x % column_tiles);
  const auto bytes = static_cast<u32>(offsets[blockIdx.x + 1] - offsets[blockIdx.x]);
  for (u32 i = threadIdx.x; i < bytes / sizeof(uint4); i += kWarpgroupThreads) packed[i] = {0, 0, 0, 0};
  count_threads<Codec>(tile, counts);
  Codec::write(tile, static_cast<int>(threadIdx.x), counts, reinterpret_cast<u8*>(packed), bytes);
  __syncthreads();
  auto* destination = reinterpret_cast<uint4*>(tiles + offsets[blockIdx.x]);
  for (u32 i = threadIdx.x; i < bytes / sizeof(uint4); i += kWarpgroupThreads) destination[i] = packed[i];
}

/// `dense` has `rows` by `columns` elements without gaps.
template <class Codec>
__global__ void __launch_bounds__(kWarpgroupThreads)
    expand_tiles(const TiledMatrix w, const u32 rows, const u32 columns, typename Codec::Word* dense) {
  using Word = Codec::Word;
  const u32 top = blockIdx.x / w.column_tiles * bitmap::kTileRows;
  const u32 left = blockIdx.x % w.column_tiles * bitmap::Format{sizeof(Word)}.columns();
  const u64 offset = w.offsets[blockIdx.x];
  Codec::read(w.tiles + offset, static_cast<u32>(w.offsets[blockIdx.x + 1] - offset), static_cast<int>(threadIdx.x),
              [&](int row, int column, Word weight) {
                if (top + row < rows && left + column < columns)
                  dense[u64{top + row} * columns + left + column] = weight;
              });
}

}  // namespace sievemm::kernels
