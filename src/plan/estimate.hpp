#pragma once

#include "plan/work.hpp"

namespace sievemm::plan {

/// The time of one launch among overlapped ones, for work with at least one tile.
double estimate_us(const Problem& problem, const Work& work, const Choice& choice);

}  // namespace sievemm::plan
