// The product on Hopper for W in the layout of tile.hpp. Codes stream into shared memory, and warpgroups convert them
// into registers and multiply them by X.
#pragma once

#include "cuda/device/sm90/weight_stages.cuh"
#include "cuda/layouts/bitmap/sm90.cuh"
#include "cuda/layouts/quantized/reader.cuh"
#include "cuda/layouts/quantized/sm90_config.hpp"

namespace sievemm::kernels {

/// For WeightStages. In a stage the tiles lie along k, then down the rows.
template <Config kConfig>
struct CodeTiles {
  using Matrix = TiledMatrix;
  static constexpr bool kIsConstant = true;
  static constexpr u32 kAcross = QuantizedConfig{kConfig}.tiles_across();
  static constexpr u32 kTileBytes = QuantizedConfig{kConfig}.tile_bytes();

  const TiledMatrix& w;

  __device__ const u8* tile_at(u32 row, u32 column) const {
    return w.tiles + (u64{row} * w.column_tiles + column) * kTileBytes;
  }

  __device__ static u32 stage_bytes(u32 /*top*/) { return QuantizedConfig{kConfig}.w_stage_bytes(); }

  /// Where a block overhangs the matrix, any real tile will do: it meets zeros of X, or its rows are not stored.
  __device__ void request(u32 stage, u32 barrier, u32 top, u32 left, u64 policy) const {
    const u32 inside = min(w.column_tiles - left, kAcross);
#pragma unroll
    for (u32 row = 0; row < kConfig.row_tiles(); ++row) {
      const u32 room = stage + row * kAcross * kTileBytes;
      const u8* tiles = tile_at(min(top + row, w.row_tiles - 1), left);
      ptx::bulk_copy(room, tiles, inside * kTileBytes, barrier, policy);
#pragma unroll 1
      for (u32 tile = inside; tile < kAcross; ++tile)
        ptx::bulk_copy(room + tile * kTileBytes, tiles, kTileBytes, barrier, policy);
    }
  }

  __device__ void prefetch(u32 top, u32 left, u32 right) const {
#pragma unroll 1
    for (u32 row = top; row < min(top + kConfig.row_tiles(), w.row_tiles); ++row) {
      ptx::prefetch_to_l2(tile_at(row, left), (min(right, w.column_tiles) - left) * kTileBytes);
    }
  }
};

/// For RegisterWeights.
template <Config kConfig, QuantizedConfig kOwn = QuantizedConfig{kConfig}>
class CodeStages
    : public WeightStages<kConfig, CodeTiles<kConfig>, kOwn.w_stages(), kOwn.w_stage_bytes(), kOwn.tiles_across()> {
  static_assert(!kOwn.broken_rule());

 public:
  static constexpr int kBatch = kOwn.batch();

  using CodeStages::WeightStages::WeightStages;

  struct Entry {
    u32 address;
    u32 bytes;
  };

  __device__ Entry wait_for(u32 warpgroup) const {
    constexpr u32 kRowBytes = kOwn.tiles_across() * kOwn.tile_bytes();
    const u32 down = warpgroup % kConfig.row_groups() * kConfig.warpgroup_tiles * kRowBytes;
    const u32 along = warpgroup / kConfig.row_groups() * (kRowBytes / kConfig.column_groups);
    this->stages_.wait_until_filled();
    return {this->stages_.address() + down + along, kRowBytes};
  }

  __device__ void release(u32 /*warpgroup*/) {
    this->stages_.release();
    this->stages_.advance();
  }
};

/// Has a main loop for each converter, since the matrices of a batch need not all take the same.
template <Config kConfig>
struct FusingWeights : RegisterWeights<kConfig, CodeStages<kConfig>, quantized::Reader<kConfig.operands>> {
  using FusingWeights::RegisterWeights::RegisterWeights;

  __device__ void multiply(BlockAccumulators<kConfig>& acc, Stretch stretch, XStages<kConfig>& x, u32 warpgroup) {
    const bool fuses =
        kConfig.grouped ? uniform(this->matrix(stretch).table.fuses) != 0 : this->matrix(stretch).table.fuses;
    if (fuses)
      return this->template multiply_with<quantized::Reader<kConfig.operands, true>>(acc, stretch, x, warpgroup);
    FusingWeights::RegisterWeights::multiply(acc, stretch, x, warpgroup);
  }
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    quantized_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w) {
  using Reader = quantized::Reader<kConfig.operands>;
  if constexpr (kConfig.operands.is_expanded()) {
    run_block<kConfig, RegisterWeights<kConfig, BitmapRing<kConfig>, Reader>>(job, w);
  } else if constexpr (QuantizedConfig{kConfig}.can_fuse()) {
    run_block<kConfig, FusingWeights<kConfig>>(job, w);
  } else {
    run_block<kConfig, RegisterWeights<kConfig, CodeStages<kConfig>, Reader>>(job, w);
  }
}

}  // namespace sievemm::kernels
