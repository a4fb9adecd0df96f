// What planning needs to know of each of the sm90 kernels. sm80.hpp has the same for the sm80 kernel.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cuda/plan/costs.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan {

struct KernelFamily {
  std::string_view name;
  /// The closed list that the planner picks from unless the caller names a block, so a new shape compiles nothing.
  std::vector<kernels::Config> (*defaults)(kernels::Operands operands);
  /// The best config for this block that keeps the rules. If none does, the least demanding one, whose broken rule is
  /// then the block's own.
  kernels::Config (*fit)(kernels::Operands operands, TileShape block, std::optional<int> stages,
                         bool cluster_reduction);
  kernels::BrokenRule (*broken_rule)(const kernels::Config& config);
  Costs (*costs)(const Problem& problem, const kernels::Config& config);
};

extern const KernelFamily kBitmapFamily;
extern const KernelFamily kTwoOfFourFamily;
extern const KernelFamily kSplitFamily;
extern const KernelFamily kDenseFamily;

inline const KernelFamily& family_of(kernels::Operands operands) {
  if (operands.family == kernels::Family::dense) return kDenseFamily;
  if (operands.family == kernels::Family::split) return kSplitFamily;
  return operands.family == kernels::Family::bitmap ? kBitmapFamily : kTwoOfFourFamily;
}

}  // namespace sievemm::plan
