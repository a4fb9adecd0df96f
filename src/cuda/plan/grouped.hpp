// Planning a batch for one launch. The host does not know how the tokens will fall to its matrices, so it weighs each
// config by the tiles that it expects.
#pragma once

#include <vector>

#include "cuda/device/scheduler/schedule.hpp"
#include "cuda/plan/planner.hpp"

namespace sievemm::plan {

/// The closed list for a batch.
std::vector<kernels::Config> grouped_configs(kernels::Operands operands, const Target& target);

/// These take a problem with a Grouping, and at least one row, column and token.
std::vector<Estimate> grouped_estimates(const Problem& problem);
Choice choose_grouped(const Problem& problem);

/// For kernels::Groups: the largest last wave that gains from being cut.
kernels::u32 max_cut_tiles(const Problem& problem, const Choice& choice);

/// All that the host knows of the schedule of a run.
kernels::Schedule grouped_schedule(const Problem& problem, const Choice& choice, Grouping run);

}  // namespace sievemm::plan
