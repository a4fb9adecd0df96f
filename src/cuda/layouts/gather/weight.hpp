#pragma once

#include <memory>
#include <vector>

#include "cuda/launch/gpu_weight.hpp"
#include "cuda/layouts/gather/copy.hpp"

namespace sievemm::gpu {

/// A matrix in the gather layout on a GPU: a copy for each of the cuts that its token counts call for. The host does
/// the packing and the expanding.
class GatherWeight final : public GpuWeight {
 public:
  /// The planner makes the cuts, unless they are given.
  GatherWeight(const GatherRows& matrix, DType dtype, Device device, const WeightOptions& options,
               std::vector<plan::GatherCuts> cuts = {});
  /// From what save() wrote.
  GatherWeight(Archive& archive, const WeightOptions& options);

  std::int64_t nonzeros() const override { return problem_.nonzeros; }
  std::int64_t bytes() const override;
  std::unique_ptr<PackedWeight> clone() const override;
  void save(Archive& archive) const override;
  /// Unlike the other layouts', it returns when the elements are written.
  void expand(void* dense, Stream stream) const override;
  std::unique_ptr<PlannedKernel> plan(const PlanOptions& options) const override;
  std::vector<Way> ways(std::int64_t tokens) const override;

  Device device() const { return device_; }
  DType dtype() const { return dtype_; }
  const plan::GatherProblem& problem() const { return problem_; }
  const std::vector<plan::GatherCuts>& cuts() const { return cuts_; }
  const std::vector<GatherCopy>& copies() const { return copies_; }

 private:
  void pass_through(Archive& archive);

  Device device_;
  DType dtype_ = DType::f16;
  Allocator allocator_;
  plan::GatherProblem problem_;
  std::vector<plan::GatherCuts> cuts_;
  std::vector<GatherCopy> copies_;
};

}  // namespace sievemm::gpu
