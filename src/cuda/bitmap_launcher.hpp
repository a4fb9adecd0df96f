#pragma once

#include "core/backend.hpp"
#include "cuda/bitmap_weight.hpp"
#include "cuda/kernel.hpp"
#include "cuda/strided_copy.hpp"
#include "kernels/arguments.hpp"
#include "plan/problem.hpp"

namespace sievemm::gpu {

/// The host side of kernels/bitmap_matmul.cuh, for one weight and one choice of the planner.
class BitmapLauncher final : public PlannedKernel {
 public:
  /// Compiles and loads all that a run with up to `tokens` may need.
  BitmapLauncher(const BitmapWeight& weight, const plan::Choice& choice, std::int64_t tokens, bool overlap_launches);

  static KernelSource source(DType dtype, const kernels::BitmapConfig& config);

  void run(const Product& product, Workspace workspace, Stream stream) const override;
  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  std::string name() const override;

 private:
  kernels::Schedule schedule_for(std::int64_t tokens) const;
  LaunchShape shape_for(const kernels::Schedule& schedule) const;
  std::int64_t copied_pitch() const;
  kernels::TensorMap map_x(const Product& product, void* room_for_copy, Stream stream) const;

  const BitmapWeight& weight_;
  plan::Choice choice_;
  plan::Problem problem_;
  bool overlap_launches_;
  Kernel kernel_;
  StridedCopy copy_x_;
  kernels::BatonWord* batons_;
  kernels::Schedule schedule_{};  // for the planned tokens
  std::size_t workspace_bytes_ = 0;
};

}  // namespace sievemm::gpu
