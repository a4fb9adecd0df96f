// What the remainders of a split matrix add to the work of its first part.
#pragma once

#include <cstdint>
#include <vector>

#include "cuda/plan/problem.hpp"

namespace sievemm::plan {

/// The share of the tiles that have a remainder. It goes by `w_bytes`, so an estimate can do
/// without `tile_offsets`.
double violating_share(const Problem& problem);

/// For each k-tile of each row of blocks in turn, its remainders. In a multicast cluster, those of the block with the
/// most.
std::vector<int> remainders_in_k_tiles(const Problem& problem, const kernels::Config& config);

}  // namespace sievemm::plan
