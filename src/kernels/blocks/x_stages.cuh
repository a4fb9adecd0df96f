#pragma once

#include "kernels/arguments.hpp"
#include "kernels/blocks/stage_ring.cuh"
#include "kernels/blocks/sums.cuh"
#include "kernels/ptx/bulk_copy.cuh"
#include "kernels/ptx/warpgroup.cuh"

namespace sievemm::kernels {

/// X on its way to wgmma. A slab is one box of the tensor map: the block's tokens by 64 columns. A stage holds some
/// slabs for each of the warpgroups that share out a step's columns.
template <auto kConfig>
class XStages : public StageRing<kConfig.stages, kConfig.stage_bytes()> {
 public:
  using StageRing<kConfig.stages, kConfig.stage_bytes()>::StageRing;

  /// For the loading thread: all of a worker's X.
  __device__ void load(const TensorMap& x, const Schedule& schedule, u32 worker) {
    ptx::prefetch_map(x);
    SegmentWalk walk(schedule, worker);
    for (Segment segment{}; walk.next(segment);) {
      const u32 token = schedule.place(segment.tile).token_block * kConfig.tokens;
      ptx::wait_for_previous_launch();  // as late as can be, so that the schedule is already read
#pragma unroll 1
      for (u32 step = segment.first_step; step < segment.end_step; ++step) {
#pragma unroll 1
        for (u32 column = 0; column < kGroupColumns; column += kConfig.stage_columns, this->advance()) {
          load_stage(x, step * kConfig.columns + column, token);
        }
      }
    }
  }

  /// Starts one batch of multiplies: `fragments` of W by the columns of this stage from fragment number `first` on.
  template <class Element, int kBatch>
  __device__ void multiply(Sums<kConfig.tokens>& sums, const uint4 (&fragments)[kBatch], u32 column_group,
                           int first) const {
    const u64 stage = ptx::swizzled_descriptor(this->address() + column_group * kConfig.stage_slabs() * kSlabBytes);
    ptx::begin_multiplies();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int column = (first + i) * kFragmentColumns;
      const u32 offset = column / kSlabColumns * kSlabBytes + column % kSlabColumns * 2;
      ptx::Wgmma<Element, kConfig.tokens>::multiply(sums.chunks, fragments[i], ptx::advance_descriptor(stage, offset));
    }
    ptx::commit_multiplies();
  }

 private:
  static constexpr u32 kGroupColumns = kConfig.columns / kConfig.column_groups();
  static constexpr u32 kSlabBytes = kConfig.slab_bytes();

  __device__ void load_stage(const TensorMap& x, u32 first_column, u32 token) {
    const u32 barrier = this->claim();
#pragma unroll
    for (int slab = 0; slab < kConfig.column_groups() * kConfig.stage_slabs(); ++slab) {
      const u32 column = slab / kConfig.stage_slabs() * kGroupColumns + slab % kConfig.stage_slabs() * kSlabColumns;
      ptx::copy_box(this->address() + slab * kSlabBytes, x, first_column + column, token, barrier);
    }
  }
};

}  // namespace sievemm::kernels
