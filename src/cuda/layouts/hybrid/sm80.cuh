// The hybrid layout in the sm80 kernel, where a k-tile is one tile wide.
#pragma once

#include "cuda/device/sm80/matmul.cuh"
#include "cuda/layouts/bitmap/sm80_stacks.cuh"
#include "cuda/layouts/hybrid/reader.cuh"

namespace sievemm::kernels {

template <Config kConfig>
class Sm80Weights<kConfig, Layout::hybrid, false> {
  static constexpr Sm80Config kSm80{kConfig};
  static constexpr int kStrips = kSm80.instructions().m;
  static constexpr int kGroups = kSm80.instructions().n;
  static_assert(Sm80Config::kHybridTileRoom >= hybrid::kFullTileBytes);
  using Reader = hybrid::TileReader<kConfig.operands.w>;
  using Lines = Panel<kSm80.chunks_of(kConfig.columns)>;

 public:
  __device__ explicit Sm80Weights(const WeightShare& share) : stacks_(share) {}

  __device__ void request(u32 /*stage*/, u32 /*k_tile*/) const {}

  __device__ void begin(u32 k_tile) {
    stacks_.begin(k_tile, [&](int strip, u32 tile, u32 bytes, u32 thread) {
      readers_[strip] = {tables_, tile, bytes, hybrid::Seat(thread)};
    });
  }

  /// The first two lanes of a quad must have the metadata, and an odd round's is in the other two.
  __device__ Strip<4> load(u32 /*stage*/, int strip, int round) {
    Reader& reader = readers_[strip];
    const uint4 cells = reader.expand(round, reader.load(round));
    const u32 metadata = reader.load_metadata(round);
    return {{cells.x, cells.y, cells.z, cells.w}, round % 2 == 0 ? metadata : from_lane(lane_index() ^ 2, metadata)};
  }

  __device__ void add_strays(BlockAccumulators<kConfig>& acc, u32 panel) {
    const u32 token = WarpCoord<kConfig>::token() + lane_index() / hybrid::kQuadLanes;
    const auto locate = [&](u32 columns, int byte) {
      const u32 offset = (columns >> 8 * byte & 0xff) * sizeof(u16);
      return panel + Lines::offset({token, 0}, {offset / kChunkBytes, 0}) + offset % kChunkBytes;
    };
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      readers_[strip].template add_strays<kGroups, kGroupTokens * Lines::kLineBytes>(&acc.chunks[strip * kGroups],
                                                                                     locate);
    }
  }

 private:
  BitmapStacks<kConfig> stacks_;
  typename Reader::Tables tables_;
  Reader readers_[kStrips];
};

}  // namespace sievemm::kernels
