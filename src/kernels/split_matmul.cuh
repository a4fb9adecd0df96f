// The product on Hopper for W in the layout of split_tile.hpp. It is the 2:4 kernel, but a step that has remainders
// takes a second stage of W. That holds only those, each in its tile's place, and they meet the same stage of X.
//
//   stages of W    | step 0 | step 1 | remainders | step 2 |
//   notes          |  0000  |  0100  |            |  0000  |    a bit for each tile that has one
//   stages of X    | step 0 | step 1              | step 2 |
#pragma once

#include "kernels/split_windows.hpp"
#include "kernels/two_of_four_matmul.cuh"

namespace sievemm::kernels {

/// The Weights of roles.cuh.
template <Config kConfig>
class SplitWeights : public StagedWeights<kConfig, TwoOfFourTiles<kConfig>> {
  using Tiles = TwoOfFourTiles<kConfig>;
  using Base = StagedWeights<kConfig, Tiles>;
  using Base::kMaxInFlight;
  using Base::kSlabs;
  using Base::kStages;
  using Base::stages_;
  using Base::tiles_;

  static_assert(kConfig.row_tiles() * kSlabs <= kWarpThreads);
  static constexpr int kNoteBytes = ptx::kBarrierBytes;  // which keeps the barriers after them aligned

 public:
  static constexpr int kControlBytes = Base::kControlBytes + kStages * kNoteBytes;

  __device__ SplitWeights(const TiledMatrix& w, u32 memory, u32 control)
      : Base(w, memory, control), notes_(control + Base::kControlBytes) {}

  /// Each window is looked up while the one before it streams, and the first while the block waits for its turn.
  __device__ void load(const ProductArguments& job, const PrefetchGate<kConfig>& gate) {
    const Worker<kConfig> worker(job);
    const u64 policy = policy_for_weights<kConfig>(job.schedule);
    split::WindowWalk walk(job.schedule, worker.index);
    const auto next_window = [&] {
      const Segment steps = walk.next(step_tiles().window_steps());
      const u32 top = worker.first_row_tile(job.schedule.place(steps.tile));
      return Window{steps, top, step_tiles().look_up(tiles_.w, steps, top, lane_index())};
    };
    Window ahead = next_window();
    gate.wait_for_turn();
#pragma unroll 1
    while (ahead.steps.steps() > 0) {
      const Window window = ahead;
      const u32 broken = __ballot_sync(kAllLanes, window.own_offset != 0);
      ahead = next_window();
      request(window, broken, policy);
    }
    gate.open();
  }

  __device__ void multiply(BlockSums<kConfig>& sums, u32 steps, XStages<kConfig>& x, u32 warpgroup) {
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      stages_.wait_until_filled();
      const u32 broken = uniform(ptx::load_shared_u32(note_address()));
      Base::multiply_stage(sums, x, warpgroup, [&] {
        if (broken == 0) x.release();
        release_stage();
      });
      if (broken != 0) {
        // A warp with no tile there waits too: it must not release a stage that others still hold from the lap before.
        stages_.wait_until_filled();
        add_remainders(sums, broken, x, warpgroup);
        x.release();
        release_stage();
      }
      x.advance();
    }
  }

 private:
  struct Window {
    Segment steps;
    u32 top;
    u64 own_offset;  ///< of the remainder of this lane's tile
  };

  static constexpr split::StepTiles step_tiles() { return {kConfig.row_tiles(), kSlabs}; }

  __device__ u32 note_address() const { return notes_ + stages_.index() * kNoteBytes; }

  __device__ void release_stage() {
    stages_.advance();
    stages_.release_previous();
  }

  __device__ void add_remainders(BlockSums<kConfig>& sums, u32 broken, const XStages<kConfig>& x, u32 warpgroup) const {
    using TileSums = SumsOf<kConfig, kConfig.tokens>;
    constexpr int kOwnTiles = kConfig.warpgroup_tiles * kSlabs;
    const typename Tiles::Step w(stages_.address(), warpgroup);
    const u32 own = broken >> warpgroup * kOwnTiles;
#pragma unroll
    for (int i = 0; i < kOwnTiles; ++i) {
      if ((own >> i & 1) == 0) continue;
      const int first_chunk = i / kSlabs * TileSums::kChunks;
      TileSums recent;
      ptx::begin_multiplies();
      w.start(kConfig.operands.promotes ? recent.chunks : &sums.chunks[first_chunk], i / kSlabs, i % kSlabs,
              x.along(x.descriptor(0), i % kSlabs * kSlabRowBytes), !kConfig.operands.promotes);
      ptx::commit_multiplies();
      ptx::wait_for_multiplies<0>();
      if constexpr (kConfig.operands.promotes) Base::promote(sums, i / kSlabs, recent);
    }
  }

  /// `broken` has a bit for each lane with a remainder.
  __device__ void request(const Window& window, u32 broken, u64 policy) {
#pragma unroll 1
    for (u32 step = window.steps.first_step; step < window.steps.end_step; ++step) {
      const u32 note = step_tiles().in_step(broken, window.steps, step);
      const u32 first_lane = step_tiles().first_lane(window.steps, step);
      if (requested_ == kStages || (requested_ == kStages - 1 && note != 0)) prefetch(window, step, broken, first_lane);
      request_first_part(window.top, step, note, policy);
      if (note != 0) request_remainders(window, note, first_lane, policy);
    }
  }

  /// Remainders take stages, which puts off the requests for later steps. A launch would wait for the few blocks that
  /// have some, so those bring all of their window into L2.
  __device__ void prefetch(const Window& window, u32 step, u32 broken, u32 first_lane) const {
    constexpr int kFew = 4;
    const bool has_few = broken != 0 && __popc(broken) <= kFew;
    const u32 end = window.steps.end_step * kSlabs;
    if (ptx::elect()) {
      tiles_.prefetch(window.top, step * kSlabs, has_few ? end : min(step * kSlabs + Base::kSlabsIntoL2, end));
    }
    __syncwarp();
    for_each_remainder(window, has_few ? broken >> first_lane : 0, first_lane,
                       [](u32 /*tile*/, const u8* source) { ptx::prefetch_to_l2(source, Tiles::kTileBytes); });
  }

  __device__ void request_first_part(u32 top, u32 step, u32 note, u64 policy) {
    if constexpr (kMaxInFlight < kStages) {
      // A stage of remainders is mostly empty, so it does not count.
      const u32 distance = kMaxInFlight + __popc(were_remainders_ & ((1U << kMaxInFlight) - 1));
      if (requested_ > kStages && distance < kStages) stages_.wait_for_earlier(distance);
    }
    stages_.wait_until_free();
    __syncwarp();
    if (ptx::elect()) {
      ptx::store_shared(note_address(), note);  // the arrival that follows shows it to the readers
      stages_.expect(Base::kStageBytes);
      tiles_.request(stages_.address(), stages_.barrier(), top, step * kSlabs, policy);
    }
    __syncwarp();
    count_stage(false);
  }

  __device__ void request_remainders(const Window& window, u32 note, u32 first_lane, u64 policy) {
    stages_.wait_until_free();
    __syncwarp();
    if (ptx::elect()) stages_.expect(__popc(note) * Tiles::kTileBytes);
    __syncwarp();
    for_each_remainder(window, note, first_lane, [&](u32 tile, const u8* source) {
      ptx::bulk_copy(stages_.address() + tile * Tiles::kTileBytes, source, Tiles::kTileBytes, stages_.barrier(),
                     policy);
    });
    count_stage(true);
  }

  /// Has one lane call visit(i, its remainder) for each bit i of `tiles`, which stands for lane `first_lane` + i.
  template <class Visit>
  __device__ void for_each_remainder(const Window& window, u32 tiles, u32 first_lane, Visit visit) const {
#pragma unroll 1
    for (; tiles != 0; tiles &= tiles - 1) {
      const u32 tile = __ffs(static_cast<int>(tiles)) - 1;
      const u64 offset = from_lane(first_lane + tile, window.own_offset);
      if (ptx::elect()) visit(tile, tiles_.w.tiles + offset);
      __syncwarp();
    }
  }

  __device__ void count_stage(bool of_remainders) {
    stages_.advance();
    ++requested_;
    were_remainders_ = were_remainders_ << 1 | u32{of_remainders};
  }

  u32 notes_;
  // The producer's: its stages so far, and a bit for each of the latest.
  u32 requested_ = 0;
  u32 were_remainders_ = 0;
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    split_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w) {
  run_block<kConfig, SplitWeights<kConfig>>(job, w);
}

}  // namespace sievemm::kernels
