// Streams a warp's steps through a ring in shared memory. Each lane copies the words that it will read, so no thread
// waits for another.
#pragma once

#include "cuda/device/ptx/arithmetic.cuh"
#include "cuda/device/ptx/async_copy.cuh"
#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/layouts/gather/tile.hpp"

namespace sievemm::kernels::gather {

/// The warp's first step from this one on.
constexpr u32 first_step_of(u32 warp, u32 step) { return step + (warp - step) % kWarps; }

template <u32 kStages>
class Steps {
 public:
  static constexpr u32 kBytes = kStages * kStageBytes;

  /// Fills the ring.
  __device__ Steps(const Step* steps, const Share& share, u32 warp, u32 memory)
      : own_words_(ptx::opaque(reinterpret_cast<u64>(steps->words[lane_index()]))),
        ring_(memory + threadIdx.x * kLaneBytes),
        next_(first_step_of(warp, share.first_step)),
        end_(share.end_step),
        handover_(end_ - min(steps_after_handover(end_ - share.first_step), end_ - share.first_step)) {
#pragma unroll
    for (u32 stage = 0; stage < kStages; ++stage) request(stage * kStageBytes, next_ + stage * kWarps);
  }

  /// Once the launch ahead has ended.
  __device__ void begin() const {
    if (ptx::kHasPdl && next_ >= handover_) ptx::allow_next_launch();
  }

  template <class Visit>
  __device__ void for_each_before(u32 end_step, Visit visit) {
#pragma unroll 1
    for (; next_ < end_step; next_ += kWarps) {
      ptx::wait_for_copies<kStages - 1>();
      visit(ptx::load_shared_uint4(ring_ + stage_));
      request(stage_, next_ + kStages * kWarps);
      stage_ = stage_ + kStageBytes == kBytes ? 0 : stage_ + kStageBytes;
      if (ptx::kHasPdl && next_ == handover_) ptx::allow_next_launch();
    }
  }

 private:
  /// The next launch should fill its rings just as ours are requested for the last time, which keeps memory busy across
  /// the boundary. But it must be placed before the first of our blocks ends, or that SM would get two of its blocks.
  __device__ static u32 steps_after_handover(u32 steps) { return 128 + steps / 16; }

  __device__ void request(u32 stage, u32 step) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is opaque so that it stays in its registers
    ptx::copy_async(ring_ + stage, reinterpret_cast<const Step*>(own_words_) + step, step < end_);
    ptx::commit_copies();
  }

  u64 own_words_;  // of the matrix's first step
  u32 ring_;
  u32 stage_ = 0;  // in bytes
  u32 next_;
  u32 end_;
  u32 handover_;  // the step at which the next launch may start
};

}  // namespace sievemm::kernels::gather
