#pragma once

#include "cuda/device/pipeline/prefetch_gate.cuh"
#include "cuda/device/pipeline/x_stages.cuh"
#include "cuda/device/sm90/output_tiles.cuh"

namespace sievemm::kernels {

/// The body of an sm90 kernel: one producer warp streams W, another streams X, and consumer warpgroups multiply.
/// Weights is the layout's part:
///
///   Weights(matrix, memory, control)        its room in shared memory, and kControlBytes for its barriers
///   initialise()                            for one thread
///   load(job, gate)                         for the producer warp: requests all of the CTA's W
///   multiply(acc, stretch, x, warpgroup)    for each consumer: the main loop, from accumulators of zero
template <Config kConfig, class Weights, class Matrix>
__device__ void run_block(const ProductArguments& job, const Matrix& matrix) {
  // Shared memory holds the stages of X and Y, W, and then the control words of each part.
  constexpr u32 kWControl = kConfig.shared_bytes() - Config::kControlBytes;
  constexpr u32 kXControl = kWControl + Weights::kControlBytes;
  constexpr u32 kGateControl = kXControl + XStages<kConfig>::kControlBytes;
  static_assert(kGateControl + PrefetchGate<kConfig>::kControlBytes <= kConfig.shared_bytes());
  extern __shared__ __align__(1024) u8 shared_memory[];

  // At once, while every SM has just one block of ours: later, the next launch would put two on those that have none.
  ptx::allow_next_launch();
  if (blockIdx.x < job.idle_blocks) return keep_sm_taken();

  const u32 memory = ptx::shared_address(shared_memory);
  XStages<kConfig> x(memory, memory + kXControl);
  Weights w(matrix, memory + kConfig.x_bytes() + kConfig.y_bytes(), memory + kWControl);
  const PrefetchGate<kConfig> gate(job.gate_words, memory + kGateControl);

  const u32 warp = uniform(threadIdx.x / kWarpThreads);
  // One thread does it all: lanes that set up a barrier each would take turns, with a fence for every one.
  if (warp == 0 && ptx::elect()) {
    w.initialise();
    x.initialise(kConfig.consumer_warps());
    gate.initialise();
    ptx::publish_barriers();
  }
  __syncthreads();
  if (kConfig.multicast_ctas > 1) ptx::sync_cluster();

  if (warp >= kConfig.consumer_warps()) {
    ptx::shrink_registers<kConfig.producer_registers()>();
    const u32 role = warp % kWarpgroupWarps;
    if (role == 0) w.load(job, gate);
    if (role == 1 && ptx::elect()) x.load(job);
    if (role == 2) gate.hold();
  } else {
    ptx::grow_registers<kConfig.consumer_registers()>();
    OutputTiles<kConfig>(job, warp, memory).produce([&](BlockAccumulators<kConfig>& acc, Stretch stretch) {
      acc.clear();
      acc.pin();
      w.multiply(acc, stretch, x, warp / kWarpgroupWarps);
      acc.pin();
    });
  }
}

}  // namespace sievemm::kernels
