// What a CTA of the sm90 kernels has to do. Each of its roles walks through that with a Tasks of its own:
//
//   next(segment)      false when none is left
//   place_of(tile)     of the last segment's
//   schedule()         for PartialSums
//
// A plain product's follow from the kernel's arguments. A grouped one's are found by one warp, which posts them to the
// others a few ahead.
#pragma once

#include "cuda/device/pipeline/prefetch_gate.cuh"
#include "cuda/device/scheduler/cta.cuh"
#include "cuda/device/scheduler/group_scan.cuh"

namespace sievemm::kernels {

template <Config kConfig, bool kIsGrouped = kConfig.grouped>
class Tasks {
 public:
  static constexpr int kControlBytes = 0;

  __device__ Tasks(const ProductArguments& job, u8* /*control*/)
      : job_(job), walk_(job.schedule, Cta<kConfig>(job).index) {}

  __device__ bool next(Segment& segment) { return walk_.next(segment); }
  __device__ const Schedule& schedule() const { return job_.schedule; }

  __device__ Place place_of(u32 tile) const { return job_.schedule.place_of(tile, kConfig.tokens, job_.output.tokens); }

 private:
  const ProductArguments& job_;
  SegmentWalk<Schedule> walk_;
};

template <Config kConfig>
class Tasks<kConfig, true> {
  static constexpr u32 kSlots = 4;
  static constexpr u32 kNoTile = ~0U;

  struct Task {
    Segment segment;
    Place place;
  };

  struct Board {
    u64 filled[kSlots];
    u64 freed[kSlots];
    Task tasks[kSlots];
    GroupSchedule schedule;
  };

 public:
  static constexpr int kControlBytes = sizeof(Board);

  __device__ Tasks(const ProductArguments& job, u8* control) : job_(job), board_(*reinterpret_cast<Board*>(control)) {}

  /// For one thread. `readers` are the threads that call next().
  __device__ void initialise(u32 readers) const {
#pragma unroll
    for (u32 slot = 0; slot < kSlots; ++slot) {
      ptx::init_barrier(filled(slot), 1);
      ptx::init_barrier(freed(slot), readers);
    }
  }

  /// For a whole warp that has nothing else to do. expect(matrix) comes before that is read.
  template <class Expect>
  __device__ void post_all(Expect expect) {
    const Groups& groups = job_.groups;
    wait_for_ends();
    const u32 tiles = GroupScan<kConfig>(groups, job_.schedule).count_tiles();
    if (lane_index() == 0) {
      board_.schedule = GroupSchedule::of(tiles, job_.schedule.k_tiles, job_.schedule.ctas, groups.max_cut_tiles);
    }
    __syncwarp();
    GroupScan<kConfig> scan(groups, job_.schedule);
    SegmentWalk walk(board_.schedule, Cta<kConfig>(job_).index);
#pragma unroll 1
    for (Segment segment{}; walk.next(segment);) {
      if (lane_index() == 0) claim().segment = segment;
      Place place{};
      scan.find(segment.tile, place);
      expect(place.matrix);
      post(place);
    }
    if (lane_index() == 0) claim().segment = {kNoTile, 0, 0};
    post({});
    // A launch must not end before the one ahead of it, even if it has nothing to do.
    ptx::wait_for_previous_launch();
    if (kConfig.blocks_per_sm > 1 && count_ == 1 && lane_index() == 0) keep_sm_taken();
  }

  __device__ bool next(Segment& segment) {
    if (count_ > 0) ptx::arrive(freed(count_ - 1));
    ptx::wait(filled(count_), lap());
    segment = board_.tasks[count_++ % kSlots].segment;
    return segment.tile != kNoTile;
  }

  __device__ const GroupSchedule& schedule() const { return board_.schedule; }

  __device__ Place place_of(u32 /*tile*/) const { return board_.tasks[(count_ - 1) % kSlots].place; }

 private:
  /// The next launch starts only after this, so it may take the same ends for ready.
  __device__ void wait_for_ends() const {
    const Groups& groups = job_.groups;
    if (groups.ends != nullptr) {
      groups.ends_are_ready ? __threadfence() : ptx::wait_for_previous_launch();
      if (const u32 first = lane_index() * 8; first < groups.count) ptx::prefetch_to_l1(groups.ends + first);
    }
    ptx::allow_next_launch();
  }

  __device__ Task& claim() const {
    ptx::wait(freed(count_), lap() ^ 1);
    return board_.tasks[count_ % kSlots];
  }

  __device__ void post(Place place) {
    __syncwarp();
    if (lane_index() == 0) {
      board_.tasks[count_ % kSlots].place = place;
      ptx::arrive(filled(count_));
    }
    ++count_;
  }

  __device__ u32 lap() const { return count_ / kSlots % 2; }
  __device__ u32 filled(u32 task) const { return ptx::shared_address(&board_.filled[task % kSlots]); }
  __device__ u32 freed(u32 task) const { return ptx::shared_address(&board_.freed[task % kSlots]); }

  const ProductArguments& job_;
  Board& board_;
  u32 count_ = 0;  // of the tasks that were posted, or taken
};

}  // namespace sievemm::kernels
