// The product on Hopper for W in the layout of tile.hpp. W's tiles stream into a ring, and warpgroups expand
// them into registers and multiply them by X.
#pragma once

#include "cuda/device/pipeline/byte_ring.cuh"
#include "cuda/device/sm90/roles.cuh"
#include "cuda/layouts/bitmap/reader.cuh"
#include "cuda/layouts/bitmap/sm90_config.hpp"

namespace sievemm::kernels {

template <Config kConfig>
class BitmapWeights {
  static constexpr BitmapConfig kBitmap{kConfig};
  static constexpr u32 kWarpgroups = kConfig.warpgroups();
  static constexpr u32 kRowGroups = kConfig.row_groups();
  static constexpr bool kSharesSm = kConfig.blocks_per_sm > 1;
  static constexpr u32 kTilesIntoL2 = 2;
  static_assert(!kBitmap.broken_rule());
  using TileRing = ByteRing<kConfig.w_bytes(), kBitmap.ring_slots(), BitmapConfig::kRingAlignment>;
  using Wgmma = ptx::RegisterWgmma<kConfig.operands.w, kConfig.operands.x, kConfig.tokens>;
  using Reader = bitmap::TileReader<bytes_of(kConfig.operands.w)>;
  using Tables = typename Reader::Tables;
  static constexpr bool kPromotes = kConfig.operands.promotes;

 public:
  static constexpr int kControlBytes = TileRing::kControlBytes;

  __device__ BitmapWeights(const TiledMatrix& w, u32 memory, u32 control) : w_(w), tiles_(memory, control) {}

  __device__ void initialise() const { tiles_.initialise(); }

  /// Ring entry e is for warpgroup e % kWarpgroups. The lanes look up 32 tiles at once.
  __device__ void load(const ProductArguments& job, const PrefetchGate<kConfig>& gate) {
    const Cta<kConfig> cta(job);
    SegmentWalk walk(job.schedule, cta.index);
    for (Segment segment{}; walk.next(segment);) {
      const u32 top = cta.first_row_tile(job.schedule.coord(segment.tile));
      const u32 end = segment.end_k_tile * kWarpgroups;
      for (u32 first = segment.first_k_tile * kWarpgroups; first < end; first += kWarpThreads) {
        const u32 row = top + (first + lane_index()) % kRowGroups;
        const u32 column = (first + lane_index()) / kRowGroups;
        // A block that overhangs the matrix gets the empty tile there.
        const bool inside = row < w_.row_tiles && column < w_.column_tiles;
        const u32 tile = inside ? row * w_.column_tiles + column : w_.row_tiles * w_.column_tiles;
        const u64 offset = w_.offsets[tile];
        const auto bytes = static_cast<u32>(w_.offsets[tile + 1] - offset);
        request_tiles(offset, bytes, min(end - first, u32{kWarpThreads}), policy_for_weights<kConfig>(job.schedule),
                      gate);
      }
    }
    gate.open();
  }

  __device__ void multiply(BlockAccumulators<kConfig>& acc, u32 k_tiles, XStages<kConfig>& x, u32 warpgroup) {
    const Tables tables;
    BlockAccumulators<kConfig> recent;  // of the running batch, if accumulators are promoted
    recent.clear();
    recent.pin();
#pragma unroll 1
    for (u32 k_tile = 0; k_tile < k_tiles; ++k_tile, first_entry_ += kWarpgroups) {
      multiply_tile(acc, recent, x, tables, first_entry_ + warpgroup, warpgroup / kRowGroups, k_tile > 0);
    }
    ptx::wait_for_multiplies<0>();
    x.release_previous();
    if constexpr (kPromotes) promote(acc, recent);
  }

 private:
  /// Each of the first `count` lanes brings one tile.
  __device__ void request_tiles(u64 offset, u32 bytes, u32 count, u64 policy, const PrefetchGate<kConfig>& gate) {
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
        for (u32 ahead = lane; ahead < min(lane + kTilesIntoL2, count); ++ahead) {
          const u8* tile = w_.tiles + from_lane(ahead, offset);
          const u32 tile_bytes = from_lane(ahead, bytes);
          if (ptx::elect()) ptx::prefetch_to_l2(tile, tile_bytes);
        }
      }
      tiles_.push(w_.tiles + from_lane(lane, offset), from_lane(lane, bytes), policy);
    }
  }

  /// The main loop: expands one batch of fragments while the tensor cores multiply the batch before it.
  __device__ void multiply_tile(BlockAccumulators<kConfig>& acc, BlockAccumulators<kConfig>& recent,
                                XStages<kConfig>& x, const Tables& tables, u32 entry, u32 column_group,
                                bool follows_a_tile) {
    constexpr int kBatch = kBitmap.batch();
    constexpr int kFragments = bitmap::kFragments;
    constexpr int kStageFragments = kBitmap.stage_fragments();

    const auto tile = tiles_.wait_for(entry);
    Reader reader(tables, tile.address, tile.bytes, threadIdx.x % kWarpgroupThreads);
#pragma unroll
    for (int first = 0; first < kFragments; first += kBatch) {
      uint4 fragments[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) fragments[i] = reader.load(first + i);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        fragments[i] = reader.expand(first + i, fragments[i]);
        ptx::pin(fragments[i]);
      }

      const int in_stage = first % kStageFragments;
      if (in_stage == 0) x.wait_until_filled();
      const u64 stage = x.descriptor(column_group);
      if constexpr (kPromotes) promote(acc, recent);
      ptx::begin_multiplies();
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        Wgmma::multiply((kPromotes ? recent : acc).chunks, fragments[i],
                        x.along(stage, (in_stage + i) * bitmap::kFragmentRowBytes), !kPromotes || i > 0);
      }
      ptx::commit_multiplies();
      // No sooner: only the multiplies show that every load has returned.
      if (first + kBatch == kFragments) tiles_.release(entry);
      if constexpr (!kPromotes) ptx::wait_for_multiplies<1>();
      if (in_stage == 0 && (first > 0 || follows_a_tile)) x.release_previous();
      if (in_stage + kBatch == kStageFragments) x.advance();
    }
  }

  __device__ static void promote(BlockAccumulators<kConfig>& acc, BlockAccumulators<kConfig>& recent) {
    ptx::wait_for_multiplies<0>();
    recent.pin();
#pragma unroll
    for (int i = 0; i < BlockAccumulators<kConfig>::kChunks; ++i) acc.add(i, recent.chunks[i]);
    acc.pin();
  }

  const TiledMatrix& w_;
  TileRing tiles_;
  u32 first_entry_ = 0;  // of the k-tile that is being multiplied
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    bitmap_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w) {
  run_block<kConfig, BitmapWeights<kConfig>>(job, w);
}

}  // namespace sievemm::kernels
