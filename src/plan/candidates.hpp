#pragma once

#include <optional>
#include <span>
#include <vector>

#include "plan/problem.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan {

/// The closed list that the planner picks from unless the caller names a block, so a new shape compiles nothing.
std::span<const kernels::BitmapConfig> default_configs();

/// The configs that agree with the options and keep every rule. If there is none, throws InputError with the rule that
/// the nearest one breaks.
std::vector<kernels::BitmapConfig> configs_for(const PlanOptions& options);

/// The ways in which this config can share out work; with `split_k`, the one that makes that many parts.
std::vector<Choice> choices_for(const kernels::BitmapConfig& config, std::optional<int> split_k = {});

}  // namespace sievemm::plan
