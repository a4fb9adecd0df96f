#pragma once

#include "cuda/plan/work.hpp"

namespace sievemm::plan {

/// The time of one launch in a row of them, under PDL, for work with at least one tile.
double estimate_us(const Problem& problem, const Work& work, const Choice& choice);

}  // namespace sievemm::plan
