// The bitmap layout in the sm80 kernel.
#pragma once

#include "cuda/device/sm80/matmul.cuh"
#include "cuda/layouts/bitmap/reader.cuh"
#include "cuda/layouts/bitmap/sm80_stacks.cuh"

namespace sievemm::kernels {

template <Config kConfig>
class Sm80Weights<kConfig, Layout::bitmap, false> {
  static constexpr Sm80Config kSm80{kConfig};
  static constexpr int kStrips = kSm80.instructions().m;
  static constexpr int kRounds = kSm80.instructions().k;
  static constexpr bool kIsFullF32 = kConfig.operands.full_f32;
  static constexpr int kRoundCells = kIsFullF32 ? 2 : bitmap::kFragmentCells;
  using Reader = bitmap::TileReader<bytes_of(kConfig.operands.w)>;

 public:
  __device__ explicit Sm80Weights(const WeightShare& share) : stacks_(share) {}

  __device__ void request(u32 /*stage*/, u32 /*k_tile*/) const {}

  __device__ void begin(u32 k_tile) {
    if (stacks_.continues(k_tile)) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) readers_[strip].template renumber<kRounds * kRoundCells>();
      return;
    }
    stacks_.begin(k_tile, [&](int strip, u32 tile, u32 bytes, u32 thread) {
      readers_[strip] = {tables_, tile, bytes, thread};
      // A part of a split k may start inside a tile, and then reads its way there.
#pragma unroll 1
      for (u32 round = 0; round < k_tile % stacks_.kStackKTiles * kRounds; ++round) {
        load(0, strip, 0);
        readers_[strip].template renumber<kRoundCells>();
      }
    });
  }

  __device__ auto load(u32 /*stage*/, int strip, int round) {
    Reader& reader = readers_[strip];
    if constexpr (kIsFullF32) {
      // On the CUDA cores a thread needs all four columns of its rows, which it and its neighbours have one each of.
      const uint2 own = reader.load_half(round);
      Strip<8> rows{};
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        rows.words[i] = from_lane(lane_index() / 4 * 4 + i, own.x);
        rows.words[4 + i] = from_lane(lane_index() / 4 * 4 + i, own.y);
      }
      return rows;
    } else {
      const uint4 cells = reader.expand(round, reader.load(round));
      return Strip<4>{{cells.x, cells.y, cells.z, cells.w}, 0};
    }
  }

 private:
  BitmapStacks<kConfig> stacks_;
  typename Reader::Tables tables_;
  Reader readers_[kStrips];
};

}  // namespace sievemm::kernels
