#pragma once

#include "kernels/blocks/prefetch_gate.cuh"
#include "kernels/blocks/sums.cuh"
#include "kernels/blocks/x_stages.cuh"
#include "kernels/staged_config.hpp"

namespace sievemm::kernels {

/// The Weights of roles.cuh for a layout that wgmma reads from shared memory as it arrives. Tiles is that layout's
/// part:
///
///   kIsConstant                                   whether W may be read before the launch ahead has ended
///   request(stage, barrier, top, left, policy)    a stage's tiles, from this row of tiles and this slab on
///   stage_bytes(top)                              what that brings
///   prefetch(top, left, right)                    those slabs, into L2
///   Step(stage, warpgroup)                        a warpgroup's part of a stage, with
///     start(sums, tile, slab, x, adds)            the multiplies of one slab; unless `adds`, they overwrite the sums
///   finish(sums)                                  leaves each thread with two neighbouring rows
template <Config kConfig, class Tiles>
class StagedWeights {
 protected:
  static constexpr StagedConfig kStaged{kConfig};
  static constexpr int kStages = kStaged.w_stages();
  static constexpr int kStageBytes = kStaged.w_stage_bytes();
  static constexpr int kSlabs = kConfig.stage_slabs();
  static_assert(!kStaged.broken_rule());
  using Stages = StageRing<kStages, kStageBytes>;
  using TileSums = SumsOf<kConfig, kConfig.tokens>;

  /// Memory would idle while a launch waits for the one ahead and for its first X, so L2 takes some of W meanwhile.
  /// Of the blocks with the same rows, only the first asks for it.
  static constexpr u32 kSlabsIntoL2 = ((Tiles::kIsConstant ? 36'000 : 48'000) * kSlabs + kStageBytes - 1) / kStageBytes;
  /// With few tokens, 64 KB keep memory busy. More would only lengthen its queues, in which X waits too.
  static constexpr int kMaxInFlight =
      kConfig.blocks_per_sm > 1 && kStageBytes < 32'000 ? 64'000 / kStageBytes : kStages;

 public:
  static constexpr int kControlBytes = Stages::kControlBytes;

  template <class Matrix>
  __device__ StagedWeights(const Matrix& w, u32 memory, u32 control) : tiles_{w}, stages_(memory, control) {}

  __device__ void initialise() const { stages_.initialise(kConfig.multiplying_warps()); }

  __device__ void load(const ProductArguments& job, const PrefetchGate<kConfig>& gate) {
    gate.wait_for_turn();
    if (ptx::elect()) request_stages(job);
    __syncwarp();
    gate.open();
  }

  __device__ void multiply(BlockSums<kConfig>& sums, u32 steps, XStages<kConfig>& x, u32 warpgroup) {
    if constexpr (kStaged.overlaps_steps()) {
      multiply_overlapping(sums, steps, x);
    } else {
      multiply_in_turn(sums, steps, x, warpgroup);
    }
    sums.pin();
    Tiles::finish(sums);
  }

 protected:
  /// For a stage of W that is filled. Calls release() as soon as both stages have been read.
  template <class Release>
  __device__ void multiply_stage(BlockSums<kConfig>& sums, const XStages<kConfig>& x, u32 warpgroup, Release release) {
    const auto start = starter(x, warpgroup);
    if constexpr (kConfig.operands.promotes) {
      multiply_and_promote(sums, start, release);
    } else {
      start_step(sums, start);
      ptx::wait_for_multiplies<0>();
      release();
    }
  }

  __device__ static void promote(BlockSums<kConfig>& sums, int tile, TileSums& recent) {
    recent.pin();
#pragma unroll
    for (int i = 0; i < TileSums::kChunks; ++i) sums.add(tile * TileSums::kChunks + i, recent.chunks[i]);
    sums.pin();
  }

  Tiles tiles_;
  Stages stages_;

 private:
  /// A warpgroup waits for its multiplies after every step. Another's keep the tensor cores busy meanwhile.
  __device__ void multiply_in_turn(BlockSums<kConfig>& sums, u32 steps, XStages<kConfig>& x, u32 warpgroup) {
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      stages_.wait_until_filled();
      multiply_stage(sums, x, warpgroup, [&] {
        advance(x);
        release_previous(x);
      });
    }
  }

  /// A step starts before the wait for the one before it.
  __device__ void multiply_overlapping(BlockSums<kConfig>& sums, u32 steps, XStages<kConfig>& x) {
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step, advance(x)) {
      stages_.wait_until_filled();
      start_step(sums, starter(x, 0));
      ptx::wait_for_multiplies<1>();
      if (step > 0) release_previous(x);
    }
    ptx::wait_for_multiplies<0>();
    release_previous(x);
  }

  __device__ void advance(XStages<kConfig>& x) {
    stages_.advance();
    x.advance();
  }

  __device__ void release_previous(const XStages<kConfig>& x) const {
    stages_.release_previous();
    x.release_previous();
  }

  /// Waits for the stage of X, and gives what starts the multiplies of one slab.
  __device__ auto starter(const XStages<kConfig>& x, u32 warpgroup) const {
    const typename Tiles::Step w(stages_.address(), warpgroup);
    x.wait_until_filled();
    return [w, x_stage = x.descriptor(0)](uint4* tile_sums, int tile, int slab, bool adds) {
      w.start(tile_sums, tile, slab, XStages<kConfig>::along(x_stage, slab * kSlabRowBytes), adds);
    };
  }

  template <class Start>
  __device__ static void start_step(BlockSums<kConfig>& sums, Start start) {
    ptx::begin_multiplies();
#pragma unroll
    for (int i = 0; i < kConfig.warpgroup_tiles * kSlabs; ++i) {
      start(&sums.chunks[i / kSlabs * TileSums::kChunks], i / kSlabs, i % kSlabs, true);
    }
    ptx::commit_multiplies();
  }

  template <class Start, class Release>
  __device__ static void multiply_and_promote(BlockSums<kConfig>& sums, Start start, Release release) {
    constexpr int kRun = kStaged.promoted_slabs();
#pragma unroll
    for (int tile = 0; tile < kConfig.warpgroup_tiles; ++tile) {
#pragma unroll
      for (int first = 0; first < kSlabs; first += kRun) {
        TileSums recent;
        ptx::begin_multiplies();
#pragma unroll
        for (int slab = first; slab < first + kRun && slab < kSlabs; ++slab)
          start(recent.chunks, tile, slab, slab > first);
        ptx::commit_multiplies();
        ptx::wait_for_multiplies<0>();
        if (tile + 1 == kConfig.warpgroup_tiles && first + kRun >= kSlabs) release();
        promote(sums, tile, recent);
      }
    }
  }

  __device__ void request_stages(const ProductArguments& job) {
    const Worker<kConfig> worker(job);
    const u64 policy = policy_for_weights<kConfig>(job.schedule);
    u32 requested = 0;
    SegmentWalk walk(job.schedule, worker.index);
    for (Segment segment{}; walk.next(segment);) {
      const TilePlace place = job.schedule.place(segment.tile);
      const u32 top = worker.first_row_tile(place);
#pragma unroll 1
      for (u32 step = segment.first_step; step < segment.end_step; ++step, ++requested, stages_.advance()) {
        const u32 left = step * kSlabs;
        if (requested == (Tiles::kIsConstant ? kStages : 0)) {
          if (place.token_block == 0) tiles_.prefetch(top, left, min(left + kSlabsIntoL2, segment.end_step * kSlabs));
          if (!Tiles::kIsConstant) ptx::wait_for_previous_launch();
        }
        if (kMaxInFlight < kStages && requested > kStages) stages_.wait_for_earlier(kMaxInFlight);
        const u32 barrier = stages_.claim(tiles_.stage_bytes(top));
        tiles_.request(stages_.address(), barrier, top, left, policy);
      }
    }
  }
};

}  // namespace sievemm::kernels
