// Y = X · Wᵀ + bias on Hopper, for W in the layout of bitmap_tile.hpp. In each block one warp streams W's tiles into a
// ring, another streams X into stages, and warpgroups expand the tiles into registers and multiply them by X.
#pragma once

#include "kernels/bitmap_config.hpp"
#include "kernels/blocks/baton.cuh"
#include "kernels/blocks/bitmap_reader.cuh"
#include "kernels/blocks/byte_ring.cuh"
#include "kernels/blocks/output_tiles.cuh"
#include "kernels/blocks/x_stages.cuh"

namespace sievemm::kernels {

template <class Element, BitmapConfig kConfig>
class BitmapBlock {
  using TileRing = ByteRing<kConfig.ring_bytes(), kConfig.ring_slots(), BitmapConfig::kRingAlignment>;
  using BlockSums = Sums<kConfig.tokens>;
  static constexpr u32 kWarpgroups = kConfig.warpgroups();
  static constexpr u32 kRowGroups = kConfig.row_groups();
  static constexpr bool kSharesSm = kConfig.blocks_per_sm > 1;
  static constexpr u32 kTilesIntoL2 = 2;

  // Shared memory holds the stages of X, the ring of tiles, and then the control words of each part.
  static constexpr u32 kRingControl = kConfig.shared_bytes() - BitmapConfig::kControlBytes;
  static constexpr u32 kStageControl = kRingControl + TileRing::kControlBytes;
  static constexpr u32 kBatonControl = kStageControl + XStages<kConfig>::kControlBytes;
  static_assert(kBatonControl + Baton::kControlBytes <= kConfig.shared_bytes());
  static_assert(kConfig.broken_rule().text == nullptr);

 public:
  __device__ BitmapBlock(const ProductArguments& job, const BitmapMatrix& w, u32 memory)
      : job_(job),
        w_(w),
        worker_(blockIdx.x - job.idle_blocks),
        memory_(memory),
        x_(memory, memory + kStageControl),
        tiles_(memory + kConfig.x_bytes(), memory + kRingControl),
        baton_(job.batons, memory + kBatonControl) {}

  __device__ void run() {
    const u32 warp = uniform(threadIdx.x / kWarpThreads);
    // One thread does it all: lanes that set up a barrier each would take turns, with a fence for every one.
    if (warp == 0 && ptx::elect()) {
      tiles_.initialise();
      x_.initialise(kConfig.multiplying_warps());
      baton_.initialise();
      ptx::publish_barriers();
    }
    __syncthreads();

    if (warp >= kConfig.multiplying_warps()) {
      ptx::shrink_registers<kConfig.loader_registers()>();
      const u32 role = warp % kWarpgroupWarps;
      if (role == 0) load_weights();
      if (role == 1 && ptx::elect()) x_.load(job_.x, job_.schedule, worker_);
      if (role == 2 && kSharesSm) baton_.hold();
    } else {
      ptx::grow_registers<kConfig.multiplier_registers()>();
      u32 entry = warp / kWarpgroupWarps;
      produce_output_tiles<Element, kConfig>(job_, worker_, warp, memory_, [&](BlockSums& sums, u32 steps) {
        multiply_steps(sums, steps, entry, warp / kWarpgroupWarps / kRowGroups);
      });
    }
  }

 private:
  /// Ring entry e is for warpgroup e % kWarpgroups. Packed weights never change, so this does not wait for the launch
  /// ahead to end. The lanes look up 32 tiles at once.
  __device__ void load_weights() {
    SegmentWalk walk(job_.schedule, worker_);
    for (Segment segment{}; walk.next(segment);) {
      const u32 top = job_.schedule.place(segment.tile).row_block * kRowGroups;
      const u32 end = segment.end_step * kWarpgroups;
      for (u32 first = segment.first_step * kWarpgroups; first < end; first += kWarpThreads) {
        const u32 row = top + (first + lane_index()) % kRowGroups;
        const u32 column = (first + lane_index()) / kRowGroups;
        // A block that overhangs the matrix gets the empty tile there.
        const bool inside = row < w_.row_tiles && column < w_.column_tiles;
        const u32 tile = inside ? row * w_.column_tiles + column : w_.row_tiles * w_.column_tiles;
        const u64 offset = w_.offsets[tile];
        const auto bytes = static_cast<u32>(w_.offsets[tile + 1] - offset);
        request_tiles(offset, bytes, min(end - first, u32{kWarpThreads}));
      }
    }
    if (kSharesSm) Baton::pass();
  }

  /// Each of the first `count` lanes brings one tile.
  __device__ void request_tiles(u64 offset, u32 bytes, u32 count) {
    const u64 policy = job_.schedule.token_blocks == 1 ? ptx::evict_first() : ptx::evict_normally();
    u32 ring_is_full = count;
    if (kSharesSm && tiles_.is_new()) {
      ring_is_full = kConfig.ring_bytes() / uniform(bytes);
      baton_.wait_for_turn();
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

  __device__ void multiply_steps(BlockSums& sums, u32 steps, u32& entry, u32 column_group) {
    const bitmap::DecodingTables tables;
    sums.clear();
    sums.pin();
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step, entry += kWarpgroups) {
      multiply_tile(sums, tables, entry, column_group, step > 0);
    }
    ptx::wait_for_multiplies<0>();
    x_.release_previous();
    sums.pin();
  }

  /// The main loop: expands one batch of fragments while the tensor cores multiply the batch before it.
  __device__ void multiply_tile(BlockSums& sums, const bitmap::DecodingTables& tables, u32 entry, u32 column_group,
                                bool follows_a_tile) {
    constexpr int kBatch = kConfig.batch();
    constexpr int kFragments = bitmap::TileReader::kFragments;
    constexpr int kStageFragments = kConfig.stage_columns / kFragmentColumns;

    const auto tile = tiles_.wait_for(entry);
    bitmap::TileReader reader(tables, tile.address, tile.bytes, threadIdx.x % kWarpgroupThreads);
#pragma unroll
    for (int first = 0; first < kFragments; first += kBatch) {
      uint4 fragments[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) fragments[i] = reader.load(first + i);
      if (first + kBatch == kFragments) tiles_.release(entry);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        fragments[i] = reader.expand(first + i, fragments[i]);
        ptx::pin(fragments[i]);
      }

      const int in_stage = first % kStageFragments;
      if (in_stage == 0) x_.wait_until_filled();
      x_.template multiply<Element>(sums, fragments, column_group, in_stage);
      ptx::wait_for_multiplies<1>();
      if (in_stage == 0 && (first > 0 || follows_a_tile)) x_.release_previous();
      if (in_stage + kBatch == kStageFragments) x_.advance();
    }
  }

  const ProductArguments& job_;
  const BitmapMatrix& w_;
  u32 worker_;
  u32 memory_;
  XStages<kConfig> x_;
  TileRing tiles_;
  Baton baton_;
};

template <class Element, BitmapConfig kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.blocks_per_sm)
    bitmap_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ BitmapMatrix w) {
  extern __shared__ __align__(1024) u8 shared_memory[];
  // At once, while every SM has just one block of ours: later, the next launch would put two on those that have none.
  ptx::allow_next_launch();
  if (blockIdx.x < job.idle_blocks) return ptx::wait_for_previous_launch();
  BitmapBlock<Element, kConfig>(job, w, ptx::shared_address(shared_memory)).run();
}

}  // namespace sievemm::kernels
