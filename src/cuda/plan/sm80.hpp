// What planning needs to know of the sm80 kernel. Unlike a KernelFamily it serves every layout and target, and has a
// warp and an instruction to choose.
#pragma once

#include <vector>

#include "cuda/device/sm80/config.hpp"
#include "cuda/plan/costs.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan::sm80 {

/// The closed list that the planner picks from unless the caller names a shape. Each runs on every target.
std::vector<kernels::Config> defaults(kernels::Operands operands);

/// The config for this block with the warp, instruction and stages that `options` name. What they leave unset is chosen
/// to keep the rules, so a rule that the result breaks is the fault of what was named.
kernels::Config fit(kernels::Operands operands, const Target& target, TileShape block, const PlanOptions& options);

/// The configs that agree with the options, whether they keep the rules or not. There is at least one.
std::vector<kernels::Config> configs_asked_for(kernels::Operands operands, const Target& target,
                                               const PlanOptions& options);

/// The blocks that an SM holds at once, by the estimate of registers. For a config that keeps the rules.
int resident_blocks(const kernels::Config& config, const Target& target);

Costs costs(const Problem& problem, const kernels::Config& config);

}  // namespace sievemm::plan::sm80
