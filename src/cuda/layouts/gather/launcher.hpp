#pragma once

#include <string>
#include <vector>

#include "core/backend.hpp"
#include "cuda/jit/kernel.hpp"
#include "cuda/layouts/gather/cost.hpp"

namespace sievemm::gpu {

class GatherWeight;

/// All the kernels for f16 or bf16, from the narrowest.
std::vector<KernelSource> gather_sources(DType dtype);

/// Runs the gather kernel. It reads X where it is, and needs no scratch memory.
class GatherLauncher final : public PlannedKernel {
 public:
  GatherLauncher(const GatherWeight& weight, const plan::GatherLaunch& launch, bool overlap_launches);

  void run(const Product& product, Workspace workspace, Stream stream) const override;
  std::size_t workspace_bytes() const override { return 0; }
  std::string name() const override;

 private:
  const GatherWeight& weight_;
  plan::GatherLaunch launch_;
  bool pdl_;
  int shared_bytes_;
  Kernel kernel_;
};

}  // namespace sievemm::gpu
