// Quantised weights in the sm80 kernel. A warp's strip is a quarter of a tile's threads.
#pragma once

#include "cuda/device/sm80/matmul.cuh"
#include "cuda/layouts/bitmap/sm80_stacks.cuh"
#include "cuda/layouts/quantized/reader.cuh"

namespace sievemm::kernels {

/// What all layouts of codes share there.
template <Config kConfig>
class CodeStrips {
 public:
  __device__ Strip<4> load(u32 /*stage*/, int strip, int round) {
    Reader& reader = readers_[strip];
    const uint4 pairs = reader.expand(round, reader.load(round));
    Strip<4> w{{pairs.x, pairs.y, pairs.z, pairs.w}, 0};
    if constexpr (kConfig.operands.is_sparse()) {
      // The instruction takes its metadata from the first two lanes of each four.
      w.metadata = round % 2 == 0 ? reader.metadata(round) : from_lane(lane_index() ^ 2, reader.metadata(round));
    }
    return w;
  }

  __device__ void finish(BlockAccumulators<kConfig>& acc) const {
    constexpr int kGroups = kSm80.instructions().n;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) readers_[strip].finish(&acc.chunks[strip * kGroups], kGroups);
  }

 protected:
  static constexpr Sm80Config kSm80{kConfig};
  static constexpr int kStrips = kSm80.instructions().m;
  using Reader = quantized::Reader<kConfig.operands>;

  __device__ explicit CodeStrips(const WeightShare& share) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip)
      readers_[strip] = {share.w, share.top + row_of(strip) + lane_index() / 4 * 2};
  }

  __device__ static u32 row_of(int strip) { return WarpCoord<kConfig>::row() + strip * kStripRows; }
  __device__ static u32 thread_of(int strip) { return row_of(strip) % kWarpgroupRows * 2 + lane_index(); }

  Reader readers_[kStrips];
};

/// Dense or 2:4. In a stage the tiles lie along k, then down the rows.
template <Config kConfig, Layout kLayout>
class Sm80Weights<kConfig, kLayout, true> : public CodeStrips<kConfig> {
  using Base = CodeStrips<kConfig>;
  static constexpr u32 kAcross = kConfig.columns / quantized::kTileColumns;
  static constexpr u32 kTileBytes = kConfig.operands.quantization.tile_bytes(kConfig.operands.is_sparse());

 public:
  __device__ explicit Sm80Weights(const WeightShare& share)
      : Base(share),
        w_(share.w),
        top_(share.top / kWarpgroupRows),
        first_k_tile_(share.k_tiles.first_k_tile),
        memory_(share.memory) {}

  /// Where a block overhangs the matrix, any real tile will do: it meets zeros of X, or its rows are not stored.
  __device__ void request(u32 stage, u32 k_tile) const {
#pragma unroll
    for (u32 tile = 0; tile < kConfig.row_tiles() * kAcross; ++tile) {
      const u32 row = min(top_ + tile / kAcross, w_.row_tiles - 1);
      const u32 column = min(k_tile * kAcross + tile % kAcross, w_.column_tiles - 1);
      const u32 own = threadIdx.x * kChunkBytes;
      const u8* source = w_.tiles + (u64{row} * w_.column_tiles + column) * kTileBytes + own;
      const u32 room = address_of(stage) + tile * kTileBytes + own;
#pragma unroll
      for (u32 byte = 0; byte < kTileBytes; byte += kConfig.threads() * kChunkBytes) {
        ptx::copy_async(room + byte, source + byte, threadIdx.x * kChunkBytes < kTileBytes - byte);
      }
    }
  }

  __device__ void begin(u32 k_tile) {
    const u32 column = WarpCoord<kConfig>::share_of_k() * kConfig.warp.k;
    const u32 stage = address_of((k_tile - first_k_tile_) % kConfig.stages);
#pragma unroll
    for (int strip = 0; strip < Base::kStrips; ++strip) {
      const u32 tile = Base::row_of(strip) / kWarpgroupRows * kAcross + column / quantized::kTileColumns;
      this->readers_[strip].open(stage + tile * kTileBytes, 0, Base::thread_of(strip),
                                 k_tile * kConfig.columns + column);
    }
  }

 private:
  __device__ u32 address_of(u32 stage) const { return memory_ + stage * Base::kSm80.w_stage_bytes(); }

  const TiledMatrix& w_;
  u32 top_;
  u32 first_k_tile_;
  u32 memory_;
};

template <Config kConfig>
class Sm80Weights<kConfig, Layout::bitmap, true> : public CodeStrips<kConfig> {
  using Base = CodeStrips<kConfig>;
  static constexpr u32 kStackKTiles = BitmapStacks<kConfig>::kStackKTiles;

 public:
  __device__ explicit Sm80Weights(const WeightShare& share) : Base(share), stacks_(share) {}

  __device__ void request(u32 /*stage*/, u32 /*k_tile*/) const {}

  __device__ void begin(u32 k_tile) {
    if (stacks_.continues(k_tile)) {
#pragma unroll
      for (int strip = 0; strip < Base::kStrips; ++strip) move_to(strip, k_tile);
      return;
    }
    stacks_.begin(k_tile, [&](int strip, u32 tile, u32 bytes, u32 thread) {
      u32 reached = k_tile / kStackKTiles * kStackKTiles;
      tiles_[strip] = tile;
      this->readers_[strip].open(tile, bytes, thread, reached * kConfig.columns);
      // A part of a split k may start inside a tile, and then reads its way there.
#pragma unroll 1
      while (reached < k_tile) {
#pragma unroll
        for (int round = 0; round < Base::kSm80.instructions().k; ++round) this->readers_[strip].load(round);
        move_to(strip, ++reached);
      }
    });
  }

 private:
  /// From the end of the k-tile before it.
  __device__ void move_to(int strip, u32 k_tile) {
    const u32 part = k_tile % kStackKTiles * (kConfig.columns / quantized::kTileColumns);
    this->readers_[strip].template renumber<kConfig.columns>(tiles_[strip], part, Base::thread_of(strip),
                                                             k_tile * kConfig.columns);
  }

  BitmapStacks<kConfig> stacks_;
  u32 tiles_[Base::kStrips];
};

}  // namespace sievemm::kernels
