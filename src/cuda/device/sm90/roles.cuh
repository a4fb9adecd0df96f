#pragma once

#include "cuda/device/pipeline/prefetch_gate.cuh"
#include "cuda/device/pipeline/x_stages.cuh"
#include "cuda/device/sm90/output_tiles.cuh"

namespace sievemm::kernels {

inline __device__ void idle() {
  if (threadIdx.x == 0) keep_sm_taken();
}

/// For one thread of each block, while the ends are not yet known.
template <class Matrix>
__device__ void prefetch_table(const Matrix* matrices, u32 count) {
  if (blockIdx.x == 0) ptx::prefetch_to_l2(matrices, min(count, 512U) * sizeof(Matrix));
}

/// Brings what describes a matrix of a group near, before the warps that need it ask.
inline __device__ void expect(const TiledMatrix& w) {
  if (lane_index() < sizeof w / 8) ptx::prefetch_to_l1(reinterpret_cast<const u64*>(&w) + lane_index());
}

inline __device__ void expect(const RowMaps& w) {
  ptx::prefetch_to_l1(&w.rows);
  ptx::acquire_map(w.whole);
  ptx::acquire_map(w.rest);
}

/// The body of an sm90 kernel: one producer warp streams W, another streams X, and consumer warpgroups multiply.
/// Weights is the layout's part:
///
///   Weights(matrices, memory, control)      its room in shared memory, and kControlBytes for its barriers
///   initialise()                            for one thread
///   load(job, tasks, gate)                  for the producer warp: requests all of the CTA's W. kLoadingThreads of it
///                                           walk through the tasks
///   multiply(acc, stretch, x, warpgroup)    for each consumer: the main loop, from accumulators of zero
template <Config kConfig, class Weights, class Matrix>
__device__ void run_block(const ProductArguments& job, const Matrix& matrix) {
  // Shared memory holds the stages of X and Y, W, and then the control words of each part.
  constexpr u32 kWControl = kConfig.shared_bytes() - Config::kControlBytes;
  constexpr u32 kXControl = kWControl + Weights::kControlBytes;
  constexpr u32 kGateControl = kXControl + XStages<kConfig>::kControlBytes;
  constexpr u32 kInboxControl = kGateControl + PrefetchGate<kConfig>::kControlBytes;
  constexpr u32 kTasksControl = kInboxControl + ptx::kBarrierBytes;
  static_assert(kTasksControl + Tasks<kConfig>::kControlBytes <= kConfig.shared_bytes());
  extern __shared__ __align__(1024) u8 shared_memory[];

  if constexpr (!kConfig.grouped) {
    // At once, while every SM has just one block of ours: later, the next launch would put two on those that have none.
    ptx::allow_next_launch();
    if (blockIdx.x < job.idle_blocks) return idle();
  }

  const u32 memory = ptx::shared_address(shared_memory);
  const Matrix* matrices = kConfig.grouped ? static_cast<const Matrix*>(job.groups.matrices) : &matrix;
  XStages<kConfig> x(memory, memory + kXControl);
  Weights w(matrices, memory + kConfig.x_bytes() + kConfig.y_bytes(), memory + kWControl);
  const PrefetchGate<kConfig> gate(job.gate_words, memory + kGateControl);
  const auto tasks = [&] { return Tasks<kConfig>(job, shared_memory + kTasksControl); };

  const u32 warp = uniform(threadIdx.x / kWarpThreads);
  // One thread does it all: lanes that set up a barrier each would take turns, with a fence for every one.
  if (warp == 0 && ptx::elect()) {
    w.initialise();
    x.initialise(kConfig.consumer_warps());
    gate.initialise();
    if constexpr (kConfig.has_inbox())
      ClusterInbox<kConfig>(memory, memory + kInboxControl, job.schedule.parts, warp).initialise();
    if constexpr (kConfig.grouped) {
      tasks().initialise(kConfig.consumer_warps() * kWarpThreads + Weights::kLoadingThreads + 1);
      prefetch_table(matrices, job.groups.count);
    }
    ptx::publish_barriers();
  }
  __syncthreads();
  if (kConfig.multicast_ctas > 1) ptx::sync_cluster();

  if (warp >= kConfig.consumer_warps()) {
    ptx::shrink_registers<kConfig.producer_registers()>();
    const u32 role = warp % kWarpgroupWarps;
    if (role == 0) w.load(job, tasks(), gate);
    if (role == 1 && ptx::elect()) x.load(job, tasks());
    if (role == 2) gate.hold();
    if constexpr (kConfig.grouped) {
      if (role == 3) tasks().post_all([&](u32 index) { expect(matrices[index]); });
    }
  } else {
    ptx::grow_registers<kConfig.consumer_registers()>();
    OutputTiles<kConfig>(job, tasks(), warp, memory, memory + kInboxControl)
        .produce([&](BlockAccumulators<kConfig>& acc, Stretch stretch) {
          acc.clear();
          acc.pin();
          w.multiply(acc, stretch, x, warp / kWarpgroupWarps);
          acc.pin();
        });
  }
}

}  // namespace sievemm::kernels
