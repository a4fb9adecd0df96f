// The product on Hopper for W in the layout of tile.hpp. W's tiles stream into a ring, and warpgroups expand
// them into registers and multiply them by X.
#pragma once

#include "cuda/device/pipeline/byte_ring.cuh"
#include "cuda/device/sm90/register_weights.cuh"
#include "cuda/device/sm90/roles.cuh"
#include "cuda/layouts/bitmap/reader.cuh"
#include "cuda/layouts/bitmap/sm90_config.hpp"

namespace sievemm::kernels {

/// For RegisterWeights.
template <Config kConfig, auto kOwn = BitmapConfig{kConfig}>
class BitmapRing {
  static constexpr u32 kWarpgroups = kConfig.warpgroups();
  static constexpr u32 kRowGroups = kConfig.row_groups();
  static constexpr bool kSharesSm = kConfig.blocks_per_sm > 1;
  static constexpr u32 kBytesIntoL2 = 24'000;
  static_assert(!kOwn.broken_rule());
  using TileRing = ByteRing<kConfig.w_bytes(), kOwn.ring_slots(), BitmapConfig::kRingAlignment>;

 public:
  static constexpr int kControlBytes = TileRing::kControlBytes;
  static constexpr u32 kLoadingThreads = kWarpThreads;
  static constexpr int kBatch = kOwn.batch();

  __device__ BitmapRing(const TiledMatrix* w, u32 memory, u32 control) : w_(w), tiles_(memory, control) {}

  __device__ void initialise() const { tiles_.initialise(); }

  /// Ring entry e is for warpgroup e % kWarpgroups. The lanes look up the next 32 tiles while 32 stream.
  __device__ void load(const ProductArguments& job, Tasks<kConfig> tasks, const PrefetchGate<kConfig>& gate) {
    const Cta<kConfig> cta(job);
    tiles_.pin_addresses();
    for (Segment segment{}; tasks.next(segment);) {
      const Place place = tasks.place_of(segment.tile);
      const TiledMatrix& w = w_[place.matrix];
      const u32 top = cta.first_row_tile(place.row_block);
      const u32 end = segment.end_k_tile * kWarpgroups;
      u32 first = segment.first_k_tile * kWarpgroups;
#pragma unroll 1
      for (Extent ahead = look_up(w, top, first); first < end; first += kWarpThreads) {
        const u8* source = w.tiles + ahead.start;
        const u32 bytes = ahead.end - static_cast<u32>(ahead.start);
        ahead = look_up(w, top, first + kWarpThreads);
        request_tiles(source, bytes, min(end - first, u32{kWarpThreads}), policy_for_weights<kConfig>(job.schedule),
                      gate);
      }
    }
    gate.open();
  }

  __device__ auto wait_for(u32 warpgroup) const { return tiles_.wait_for(first_entry_ + warpgroup); }

  __device__ void release(u32 warpgroup) {
    tiles_.release(first_entry_ + warpgroup);
    first_entry_ += kWarpgroups;
  }

 private:
  struct Extent {
    u64 start;
    u32 end;  ///< its low half
  };

  /// Of the lane's entry. A block that overhangs the matrix gets the empty tile there.
  __device__ static Extent look_up(const TiledMatrix& w, u32 top, u32 first_entry) {
    const u32 row = top + (first_entry + lane_index()) % kRowGroups;
    const u32 column = (first_entry + lane_index()) / kRowGroups;
    const bool inside = row < w.row_tiles && column < w.column_tiles;
    const u64* offset = w.offsets + (inside ? row * w.column_tiles + column : w.row_tiles * w.column_tiles);
    return {offset[0], static_cast<u32>(offset[1])};
  }

  /// Each of the first `count` lanes brings one tile.
  __device__ void request_tiles(const u8* source, u32 bytes, u32 count, u64 policy, const PrefetchGate<kConfig>& gate) {
    const u32 spot = tiles_.reserve(bytes, count);
    u32 ring_is_full = count;
    if (kSharesSm && tiles_.is_new()) {
      ring_is_full = kConfig.w_bytes() / uniform(bytes);
      gate.wait_for_turn();
    }
#pragma unroll 1
    for (u32 lane = 0; lane < count; ++lane) {
      // The gap between two launches is longer than half an SM's ring takes to fill, so L2 holds a little more.
      if (kSharesSm && lane == ring_is_full) {
#pragma unroll 1
        for (u32 ahead = lane, asked = 0; ahead < count && asked < kBytesIntoL2; ++ahead) {
          const u8* tile = from_lane(ahead, source);
          const u32 tile_bytes = from_lane(ahead, bytes);
          if (ptx::elect()) ptx::prefetch_to_l2(tile, tile_bytes);
          asked += tile_bytes;
        }
      }
      tiles_.push(from_lane(lane, spot), from_lane(lane, source), from_lane(lane, bytes), policy);
    }
  }

  const TiledMatrix* w_;
  TileRing tiles_;
  u32 first_entry_ = 0;  // of the k-tile that is being multiplied
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    bitmap_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w) {
  run_block<kConfig, RegisterWeights<kConfig, BitmapRing<kConfig>, bitmap::Reader<bytes_of(kConfig.operands.w)>>>(job,
                                                                                                                  w);
}

}  // namespace sievemm::kernels
