#pragma once

#include "kernels/blocks/warp.cuh"
#include "kernels/ptx/barrier.cuh"

namespace sievemm::kernels {

/// Stages of one size that a loader fills and warps read, in order. Each of them walks with a StageRing of its own.
template <int kStages, int kStageBytes>
class StageRing {
 public:
  static constexpr int kControlBytes = 2 * kStages * ptx::kBarrierBytes;

  __device__ StageRing(u32 stages, u32 control) : stages_(stages), control_(control) {}

  __device__ void initialise(u32 reading_warps) const {
#pragma unroll
    for (u32 stage = 0; stage < kStages; ++stage) {
      ptx::init_barrier(filled(stage), 1);
      ptx::init_barrier(freed(stage), reading_warps);
    }
  }

  __device__ u32 address() const { return stages_ + stage_ * kStageBytes; }

  __device__ void advance() {
    if (++stage_ == kStages) {
      stage_ = 0;
      lap_ ^= 1;
    }
  }

  /// For the loading thread. Waits until the stage is free, and returns the barrier for the copies that fill it.
  __device__ u32 claim() const {
    ptx::wait(freed(stage_), lap_ ^ 1);
    ptx::expect_bytes(filled(stage_), kStageBytes);
    return filled(stage_);
  }

  __device__ void wait_until_filled() const { ptx::wait(filled(stage_), lap_); }

  /// For a whole reading warp: it is done with the stage that it last advanced from.
  __device__ void release_previous() const {
    if (lane_index() == 0) ptx::arrive(freed(stage_ == 0 ? kStages - 1 : stage_ - 1));
  }

 private:
  __device__ u32 filled(u32 stage) const { return control_ + stage * ptx::kBarrierBytes; }
  __device__ u32 freed(u32 stage) const { return filled(kStages + stage); }

  u32 stages_;
  u32 control_;
  u32 stage_ = 0;
  u32 lap_ = 0;
};

}  // namespace sievemm::kernels
