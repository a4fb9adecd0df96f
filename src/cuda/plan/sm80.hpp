// What planning needs to know of the sm80 kernel, which has a warp and an instruction to choose.
#pragma once

#include <vector>

#include <span>
#include "cuda/device/sm80/config.hpp"
#include "cuda/plan/costs.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan::sm80 {

/// An entry of a layout's defaults, which must run on every target. K counts bytes of X, so that one list serves every
/// type.
struct Default {
  kernels::Extents block;
  kernels::Extents warp;
  int stages;
  int blocks_per_sm;
};

std::vector<kernels::Config> configs_of(kernels::Operands operands, std::span<const Default> list);

/// Those of the operands' layout.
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
/// For a layout that takes each k-tile so many times, on average.
Costs costs_with_visits(const Problem& problem, const kernels::Config& config, double visits);

}  // namespace sievemm::plan::sm80
