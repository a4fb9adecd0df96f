// The split layout in the sm80 kernel. After the first part, a block goes through its k-tiles again, and takes only
// those in which it has a remainder.
#pragma once
#include "cuda/layouts/split/tile.hpp"
#include "cuda/layouts/two_of_four/sm80.cuh"

namespace sievemm::kernels {

/// Those k-tiles in order, for a whole warp. Each lane looks at one of the next 32.
template <Config kConfig>
class RemainderKTiles {
 public:
  __device__ RemainderKTiles(const TiledMatrix& w, u32 top, Segment k_tiles)
      : w_(w), top_(top), unseen_(k_tiles.first_k_tile), end_(k_tiles.end_k_tile) {}

  /// After the last, always the end of the segment.
  __device__ u32 next() {
    for (; found_ == 0; unseen_ += kWarpThreads) {
      if (unseen_ >= end_) return end_;
      const u32 k_tile = unseen_ + lane_index();
      found_ = __ballot_sync(kAllLanes, k_tile < end_ && has_remainder(k_tile));
    }
    const u32 k_tile = unseen_ - kWarpThreads + __ffs(static_cast<int>(found_)) - 1;
    found_ &= found_ - 1;
    return k_tile;
  }

 private:
  __device__ bool has_remainder(u32 k_tile) const {
    constexpr int kAtomColumns = kConfig.operands.atom_columns();
    return split::has_remainder(w_, top_, kConfig.rows, k_tile * kConfig.columns, kConfig.columns, kAtomColumns);
  }

  const TiledMatrix& w_;
  u32 top_;
  u32 unseen_;
  u32 end_;
  u32 found_ = 0;
};

template <Config kConfig>
class Sm80Weights<kConfig, Layout::split, false> : public Sm80Weights<kConfig, Layout::two_of_four, false> {
 public:
  using SecondKTiles = RemainderKTiles<kConfig>;
  using Sm80Weights<kConfig, Layout::two_of_four, false>::Sm80Weights;

  /// A missing remainder comes as zeros, which give this metadata, and no valid one does.
  static constexpr u32 kMissing = two_of_four::inverted(0);

  __device__ void request_second(u32 stage, u32 k_tile) const {
    using namespace two_of_four;
    const auto copy = [&](u32 destination, u32 row, u32 atom, u32 within) {
      const u64 offset = split::remainder_offset(this->w_, row / kTileRows, atom);
      ptx::copy_async_padded(destination, this->w_.tiles + offset + within, offset != 0 ? kChunkBytes : 0);
    };
    this->for_each_copy(
        stage, k_tile,
        [&](u32 destination, u32 row, u32 piece) {
          copy(destination, row, piece / kTilePieces, (piece % kTilePieces * kTileRows + row % kTileRows) * kKeptBytes);
        },
        [&](u32 destination, u32 row, u32 atom, u32 within) {
          copy(destination, row, atom, kTileValuesBytes + within);
        });
  }
};

}  // namespace sievemm::kernels
