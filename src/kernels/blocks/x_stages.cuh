#pragma once

#include "kernels/blocks/stage_ring.cuh"
#include "kernels/blocks/worker.cuh"
#include "kernels/ptx/bulk_copy.cuh"
#include "kernels/ptx/warpgroup.cuh"

namespace sievemm::kernels {

/// X on its way to wgmma. A slab is the block's tokens by 128 bytes, and each block of a team brings one box of it. A
/// stage holds some slabs for each of the warpgroups that share out a step's columns.
template <Config kConfig>
class XStages : public StageRing<kConfig.stages, kConfig.stage_bytes(), kConfig.team_blocks> {
 public:
  using StageRing<kConfig.stages, kConfig.stage_bytes(), kConfig.team_blocks>::StageRing;

  /// For the loading thread: all of a worker's X.
  __device__ void load(const ProductArguments& job) {
    const Worker<kConfig> worker(job);
    if (job.x.rows >= kBoxTokens) ptx::prefetch_map(job.x.whole);
    if (job.x.rows % kBoxTokens != 0) ptx::prefetch_map(job.x.rest);
    if (kConfig.staged_tokens > 0 && job.stages_y) ptx::prefetch_map(job.y);
    SegmentWalk walk(job.schedule, worker.index);
    for (Segment segment{}; walk.next(segment);) {
      const u32 token = job.schedule.place(segment.tile).token_block * kConfig.tokens;
      ptx::wait_for_previous_launch();  // as late as can be, so that the schedule is already read
#pragma unroll 1
      for (u32 step = segment.first_step; step < segment.end_step; ++step) {
#pragma unroll 1
        for (u32 column = 0; column < kGroupColumns; column += kConfig.stage_columns, this->advance()) {
          load_stage(job.x, step * kConfig.columns + column, token, worker.member);
        }
      }
    }
    // Where the cluster adds its sums, its barrier keeps the blocks together.
    if (kTeam > 1 && !kConfig.cluster_sums) this->drain();
  }

  /// For wgmma: a warpgroup's part of this stage.
  __device__ u64 descriptor(u32 column_group) const {
    return ptx::swizzled_descriptor(this->address() + column_group * kConfig.stage_slabs() * kSlabBytes);
  }

  /// That descriptor, moved this many bytes along X's rows.
  __device__ static u64 along(u64 descriptor, int bytes) {
    return ptx::advance_descriptor(descriptor, bytes / kSlabRowBytes * kSlabBytes + bytes % kSlabRowBytes);
  }

 private:
  static constexpr u32 kGroupColumns = kConfig.columns / kConfig.column_groups;
  static constexpr u32 kSlabBytes = kConfig.slab_bytes();
  static constexpr u32 kTeam = kConfig.team_blocks;
  static constexpr u32 kBoxTokens = kConfig.tokens / kTeam;
  static constexpr int kSlabs = kConfig.column_groups * kConfig.stage_slabs();

  __device__ void load_stage(const RowMaps& maps, u32 first_column, u32 first_token, u32 member) {
    const u32 barrier = this->claim(maps.present(first_token, kConfig.tokens) * kSlabs * kSlabRowBytes);
    const u32 token = first_token + member * kBoxTokens;
    if (kTeam > 1 && token >= maps.rows) return;
    const TensorMap& x = maps.box_at(token, kBoxTokens);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const u32 column = first_column + slab / kConfig.stage_slabs() * kGroupColumns +
                         slab % kConfig.stage_slabs() * kConfig.operands.slab_columns();
      const u32 box = this->address() + slab * kSlabBytes + member * (kSlabBytes / kTeam);
      if constexpr (kTeam == 1) {
        ptx::copy_box(box, x, column, token, barrier);
      } else {
        ptx::copy_box_to_blocks(box, x, column, token, barrier, ((1U << kTeam) - 1) << this->first_of_team());
      }
    }
  }
};

}  // namespace sievemm::kernels
