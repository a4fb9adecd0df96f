#pragma once

#include "kernels/arguments.hpp"
#include "kernels/blocks/cluster_sum.cuh"
#include "kernels/blocks/epilogue.cuh"
#include "kernels/blocks/partial_sums.cuh"

namespace sievemm::kernels {

/// All that a multiplying warp does around its kernel's main loop: it walks the worker's segments, has
/// multiply(sums, steps) sum each, and takes the sums to Y, by way of other blocks where they share a tile.
/// `memory` is the block's shared memory, which is free once the main loop has ended.
template <class Element, auto kConfig, class Multiply>
__device__ void produce_output_tiles(const ProductArguments& job, u32 worker, u32 warp, u32 memory, Multiply multiply) {
  const Schedule& schedule = job.schedule;
  const u32 warpgroup = warp / kWarpgroupWarps;
  const auto store = [&](const auto& sums, u32 tile, u32 token = 0) {
    const TilePlace place = schedule.place(tile);
    const u32 row = place.row_block * kConfig.rows + warpgroup % kConfig.row_groups() * kWarpgroupRows;
    Epilogue<Element>(job.output, row, place.token_block * kConfig.tokens + token).store(sums);
  };

  // The launch ahead may still use Y, the bias or the scratch memory.
  ptx::wait_for_previous_launch();
  Sums<kConfig.tokens> sums;
  if constexpr (kConfig.cluster_sums) {
    const Segment segment = schedule.segment_of(worker, schedule.cut(worker).tile);
    multiply(sums, segment.steps());
    const ClusterSum<kConfig.tokens, kConfig.row_groups(), kConfig.column_groups()> cluster(memory, schedule.parts);
    cluster.complete(sums, warpgroup, [&](const auto& piece, u32 token) { store(piece, segment.tile, token); });
  } else {
    const PartialSums<kConfig.tokens, kConfig.multiplying_warps()> partial(job.partial_sums, schedule, worker, warp);
    SegmentWalk walk(schedule, worker);
    for (Segment segment{}; walk.next(segment);) {
      multiply(sums, segment.steps());
      if (segment.steps() == schedule.steps) {
        store(sums, segment.tile);
      } else {
        partial.leave(sums, segment);
      }
    }
    partial.complete(store);
  }
}

}  // namespace sievemm::kernels
