// How the gather layout cuts a matrix into bands and chunks.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cuda/layouts/gather/cost.hpp"

namespace sievemm::plan {

/// For each copy that serves these token counts.
std::vector<GatherCuts> gather_copies(const GatherProblem& problem, std::span<const std::int64_t> tokens);

/// With the fewest bands that are a multiple of `wave`.
GatherCuts gather_cuts(const GatherProblem& problem, std::int64_t wave, std::uint32_t max_parts);

}  // namespace sievemm::plan
