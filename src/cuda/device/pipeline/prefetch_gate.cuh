#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/device/config.hpp"
#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

/// Times the early loads under programmatic dependent launch (PDL). Memory idles while one launch multiplies its last
/// tiles and stores, and while the next waits for it and loads X. The next launch's first weights fill that gap only if
/// they are requested just then, but its blocks start long before. So each SM has a word that is set while a block
/// there streams. It is only a hint: a block waits for it no longer than it must wait for the launch ahead anyway.
template <Config kConfig>
class PrefetchGate {
  static constexpr bool kSharesSm = kConfig.blocks_per_sm > 1;

 public:
  static constexpr int kControlBytes = ptx::kBarrierBytes;

  __device__ PrefetchGate(GateWord* words, u32 control) : words_(words), launch_ahead_ended_(control) {}

  __device__ void initialise() const { ptx::init_barrier(launch_ahead_ended_, 1); }

  /// For the whole producer warp of W: before its first request, and after its last.
  __device__ void wait_for_turn() const {
    for (bool waiting = kSharesSm; waiting;) {
      const bool streaming = ptx::load_relaxed(word()) != 0;
      const bool ended = ptx::is_over(launch_ahead_ended_, 0);
      waiting = __all_sync(kAllLanes, streaming && !ended);
    }
  }

  __device__ void open() const {
    if (kSharesSm) ptx::signal_warp();
  }

  /// For a whole warp that has nothing else to do.
  __device__ void hold() const {
    if (!kSharesSm) return;
    ptx::wait_for_previous_launch();
    if (lane_index() == 0) ptx::arrive(launch_ahead_ended_);
    ptx::store_relaxed(word(), 1);
    ptx::wait_for_signal();
    ptx::store_relaxed(word(), 0);
  }

 private:
  __device__ u32* word() const { return &words_[ptx::sm_index() % GateWord::kCount].streaming; }

  GateWord* words_;
  u32 launch_ahead_ended_;
};

/// For one thread of an idle block. The launch after this one is placed a moment after the one ahead has ended. An SM
/// that is empty by then would get two of its blocks.
inline __device__ void keep_sm_taken() {
  constexpr u32 kCycles = 2000;  // 1000 were enough on an H100
  ptx::wait_for_previous_launch();
  for (const u32 start = ptx::cycles(); ptx::cycles() - start < kCycles;) __nanosleep(100);
}

}  // namespace sievemm::kernels
