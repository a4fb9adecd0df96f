#pragma once

#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

/// Stages of one size that a producer fills and warps read, in order. Each of them walks with a StageRing of its own.
/// The producers of a multicast cluster fill each other's stages, so there a stage is free once all have read it.
template <int kStages, int kStageBytes, u32 kMulticastCtas = 1>
class StageRing {
 public:
  static constexpr int kControlBytes = 2 * kStages * ptx::kBarrierBytes;

  __device__ StageRing(u32 stages, u32 control) : stages_(stages), control_(control) {}

  __device__ void initialise(u32 reading_warps) const {
#pragma unroll
    for (u32 stage = 0; stage < kStages; ++stage) {
      ptx::init_barrier(filled(stage), 1);
      ptx::init_barrier(freed(stage), reading_warps * (kMulticastCtas == 1 ? kWarpThreads : kMulticastCtas));
    }
  }

  __device__ u32 index() const { return stage_; }
  __device__ u32 address() const { return stages_ + stage_ * kStageBytes; }

  __device__ void advance() {
    if (++stage_ == kStages) {
      stage_ = 0;
      lap_ ^= 1;
    }
  }

  /// For the producer. Waits until the stage is free, and returns the barrier for copies of so many bytes.
  __device__ u32 claim(u32 bytes) const {
    wait_until_free();
    expect(bytes);
    return barrier();
  }

  /// The parts of claim(), for a producer that also writes to the stage or counts its bytes late.
  __device__ void wait_until_free() const { ptx::wait(freed(stage_), lap_ ^ 1); }
  __device__ void expect(u32 bytes) const { ptx::expect_bytes(barrier(), bytes); }
  __device__ u32 barrier() const { return filled(stage_); }

  /// For the producer, once it has requested that many: waits for the stage this far behind.
  __device__ void wait_for_earlier(u32 distance) const {
    const bool wraps = stage_ < distance;
    ptx::wait(filled(stage_ - distance + (wraps ? kStages : 0)), wraps ? lap_ ^ 1 : lap_);
  }

  /// For the producer, at its end: a block must not exit while others of its cluster still arrive at its barriers.
  __device__ void drain() {
#pragma unroll 1
    for (u32 stage = 0; stage < kStages; ++stage, advance()) wait_until_free();
  }

  __device__ void wait_until_filled() const { ptx::wait(filled(stage_), lap_); }

  /// For a whole reading warp: it is done with this stage, or with the one that it last advanced from.
  __device__ void release() const { arrive_for_multicast(freed(stage_)); }
  __device__ void release_previous() const { arrive_for_multicast(freed(stage_ == 0 ? kStages - 1 : stage_ - 1)); }

 protected:
  __device__ static u32 first_of_multicast() { return ptx::rank_in_cluster() / kMulticastCtas * kMulticastCtas; }

 private:
  /// Within a block every lane arrives. That is as fast as one lane arriving for its warp, which racecheck can't
  /// follow.
  __device__ static void arrive_for_multicast(u32 barrier) {
    if constexpr (kMulticastCtas == 1) {
      ptx::arrive(barrier);
    } else if (lane_index() < kMulticastCtas) {
      ptx::arrive_in_cluster(ptx::in_block(first_of_multicast() + lane_index(), barrier));
    }
  }

  __device__ u32 filled(u32 stage) const { return control_ + stage * ptx::kBarrierBytes; }
  __device__ u32 freed(u32 stage) const { return filled(kStages + stage); }

  u32 stages_;
  u32 control_;
  u32 stage_ = 0;
  u32 lap_ = 0;
};

}  // namespace sievemm::kernels
