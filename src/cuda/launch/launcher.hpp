#pragma once

#include <optional>

#include "core/backend.hpp"
#include "cuda/device/arguments.hpp"
#include "cuda/jit/kernel.hpp"
#include "cuda/launch/tiled_batch.hpp"
#include "cuda/passes/reorder_columns.hpp"
#include "cuda/passes/strided_copy.hpp"
#include "cuda/plan/scheduler.hpp"

namespace sievemm::gpu {

/// The host side of a multiplying kernel, for one weight or batch, and one choice of the planner.
class Launcher final : public PlannedKernel {
 public:
  /// Compiles and loads all that a run with up to the problem's tokens may need.
  Launcher(const TiledWeight& weight, const plan::Problem& problem, const plan::Choice& choice, bool overlap_launches);
  /// For a grouped config.
  Launcher(const TiledBatch& batch, const plan::Problem& problem, const plan::Choice& choice, bool overlap_launches);

  void run(const Product& product, Workspace workspace, Stream stream) const override;
  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  std::string name() const override;
  bool takes_whole_sms() const override { return choice_.ctas_per_sm == choice_.config.blocks_per_sm; }

 private:
  Launcher(const TiledWeight& weight, const TiledBatch* batch, const plan::Problem& problem, const plan::Choice& choice,
           bool overlap_launches);

  kernels::Schedule schedule_for(const Product& product) const;
  plan::PartialSumBytes partial_sum_bytes(const kernels::Schedule& schedule) const;
  kernels::Groups groups_of(const Product& product) const;
  LaunchShape shape_for(const kernels::Schedule& schedule, bool behind_whole_sms) const;
  int element_bytes() const { return kernels::bytes_of(problem_.operands.x); }
  std::int64_t copied_pitch() const;
  /// X as the kernel reads it: in rows that start at multiples of 16 bytes, and in W's order of columns.
  struct AlignedX {
    Strided<const void> rows;
    std::int64_t tokens;  ///< that may be read
  };
  /// 0 if X itself will do.
  std::int64_t tokens_to_copy(const Product& product) const;
  AlignedX aligned_x(const Product& product, void* room_for_copy, Stream stream) const;
  kernels::RowMaps map_x(const AlignedX& x) const;
  kernels::TiledMatrix rows_of(Strided<const void> x) const;
  struct StagedY {
    kernels::Staging staging = kernels::Staging::none;
    kernels::TensorMap map = {};
  };
  StagedY map_y(const Product& product) const;

  const TiledWeight& weight_;  // the first of a batch
  const TiledBatch* batch_;
  plan::Choice choice_;
  plan::Problem problem_;
  bool pdl_;
  Kernel kernel_;
  StridedCopy copy_x_;
  std::optional<ReorderColumns> reorder_x_;  // for a W whose columns are sorted
  kernels::GateWord* gate_words_;
  std::optional<kernels::RowMaps> w_maps_;  // of a dense W
  kernels::Schedule schedule_{};            // for the planned tokens
  kernels::u32 max_cut_tiles_ = 0;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace sievemm::gpu
