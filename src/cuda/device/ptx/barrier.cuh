// Barriers in shared memory, and the other ways that threads, blocks and launches wait for each other.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels::ptx {

// As in plan::Target.
constexpr bool kHasPdl = __CUDA_ARCH__ >= 900;
constexpr bool kHasClusters = __CUDA_ARCH__ >= 900;

constexpr int kBarrierBytes = 8;

inline __device__ void init_barrier(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Shows new barriers to TMA.
inline __device__ void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

inline __device__ void arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Takes an address from in_block().
inline __device__ void arrive_in_cluster(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives, and holds the phase open until copies have delivered `bytes`.
inline __device__ void expect_bytes(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// Returns once the phase of this parity is over. On a new barrier, parity 1 counts as over.
/// With a time limit the thread sleeps until the barrier changes. Without one it would retry every 40 cycles, and take
/// those issue slots from the warps that expand.
inline __device__ void wait(u32 barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred over; retry: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1, 1000000; @!over bra retry; }"
      :
      : "r"(barrier), "r"(parity)
      : "memory");
}

/// The same test, without waiting.
inline __device__ bool is_over(u32 barrier, u32 parity) {
  u32 over = 0;
  asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(over)
               : "r"(barrier), "r"(parity)
               : "memory");
  return over != 0;
}

/// __syncthreads() for only the first `kThreads` of a block.
template <int kThreads>
__device__ void sync_first_threads() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

/// __syncwarp() for one warp of a block, in a form through which racecheck follows what other lanes have waited for.
inline __device__ void sync_producer_warp() { asm volatile("bar.sync 3, 32;" ::: "memory"); }

inline __device__ void sync_warpgroup(u32 warpgroup) {
  asm volatile("bar.sync %0, 128;" ::"r"(4 + warpgroup) : "memory");
}

/// One whole warp signals, and another waits for that, at no cost to the rest.
inline __device__ void signal_warp() { asm volatile("bar.arrive 2, 64;" ::: "memory"); }
inline __device__ void wait_for_signal() { asm volatile("bar.sync 2, 64;" ::: "memory"); }

/// The cluster's barrier counts every thread that has not exited. Arriving orders no memory access: the form that
/// does waits for all of the thread's global writes, which takes over a microsecond.
inline __device__ void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait.acquire;" ::: "memory");
}

/// Before sync_cluster(): shows this thread's writes to shared memory, and only those, to the cluster.
inline __device__ void publish_shared() {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
}

inline __device__ u32 rank_in_cluster() {
  u32 rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

inline __device__ u32 sm_index() {
  u32 index = 0;
  asm("mov.u32 %0, %%smid;" : "=r"(index));
  return index;
}

/// Returns once the launch ahead in the stream has ended and its writes can be seen.
inline __device__ void wait_for_previous_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

inline __device__ u32 cycles() {
  u32 count = 0;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(count));
  return count;
}

/// The next launch may start once one thread of every block has said this.
inline __device__ void allow_next_launch() { asm volatile("griddepcontrol.launch_dependents;"); }

}  // namespace sievemm::kernels::ptx
