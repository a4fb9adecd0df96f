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
  using Producer = TileRing::Producer;

 public:
  static constexpr int kControlBytes = TileRing::kControlBytes;
  static constexpr u32 kLoadingThreads = kWarpThreads;
  static constexpr int kBatch = kOwn.batch();

  __device__ BitmapRing(const TiledMatrix* w, u32 memory, u32 control) : w_(w), tiles_(memory, control) {}

  __device__ void initialise() const { tiles_.initialise(); }

  /// Ring entry e is for warpgroup e % kWarpgroups. The lanes look up the next 32 tiles while 32 stream.
  __device__ void load(const ProductArguments& job, Tasks<kConfig> tasks, const PrefetchGate<kConfig>& gate) {
    const Cta<kConfig> cta(job);
    Producer producer(tiles_);
    bool is_first = true;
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
        const u32 count = min(end - first, u32{kWarpThreads});
        u32 before_l2 = count;
        if (kSharesSm && is_first) {
          before_l2 = min(min(kConfig.w_bytes() / uniform(bytes), kOwn.ring_slots()), count);
          gate.wait_for_turn();
          is_first = false;
        }
        request_tiles(producer, source, bytes, before_l2, count, policy_for_weights<kConfig>(job.schedule));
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

  /// Each of the first `count` lanes names one tile. A second copy of the inner loop would take too many registers.
  __device__ static void request_tiles(Producer& producer, const u8* source, u32 bytes, u32 before_l2, u32 count,
                                       u64 policy) {
#pragma unroll 1
    for (u32 lane = 0, end = before_l2;; end = count) {
#pragma unroll 1
      for (u32 next = from_lane(lane, bytes); lane < end; ++lane) {
        const u32 own = next;
        next = from_lane(lane + 1, bytes);
        producer.push(from_lane(lane, source), own, policy);
      }
      if (end == count) return;
      prefetch_tiles(source, bytes, lane, count);
    }
  }

  /// The gap between two launches is longer than half an SM's ring takes to fill, so L2 holds a little more.
  __device__ static void prefetch_tiles(const u8* source, u32 bytes, u32 lane, u32 end) {
#pragma unroll 1
    for (u32 asked = 0; lane < end && asked < kBytesIntoL2; ++lane) {
      const u8* tile = from_lane(lane, source);
      const u32 tile_bytes = from_lane(lane, bytes);
      if (ptx::elect()) ptx::prefetch_to_l2(tile, tile_bytes);
      asked += tile_bytes;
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
