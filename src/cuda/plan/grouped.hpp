// Planning a batch for one launch. The host does not know how the tokens will fall to its matrices, so it takes the
// narrowest config that holds a busy one's. Tiles with fewer are narrower by themselves.
#pragma once

#include <vector>

#include "cuda/device/scheduler/schedule.hpp"
#include "cuda/plan/problem.hpp"

namespace sievemm::plan {

/// The closed list for a batch, with one config of each width.
std::vector<kernels::Config> grouped_configs(kernels::Operands operands, const Target& target);

/// For a problem with a Grouping, and at least one row, column and token.
Choice choose_grouped(const Problem& problem);

/// For kernels::Groups: the largest last wave that gains from being cut.
kernels::u32 max_cut_tiles(const Problem& problem, const Choice& choice);

/// All that the host knows of the schedule of a run.
kernels::Schedule grouped_schedule(const Problem& problem, const Choice& choice, Grouping run);

}  // namespace sievemm::plan
