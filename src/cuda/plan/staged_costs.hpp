#pragma once

#include "cuda/plan/costs.hpp"

namespace sievemm::plan {

/// Of Hopper's dense and 2:4 kernels.
Costs staged_costs(const Problem& problem, const kernels::Config& config);
Costs split_costs(const Problem& problem, const kernels::Config& config);

}  // namespace sievemm::plan
