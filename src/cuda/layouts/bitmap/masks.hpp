// What follows from a bitmap's mask, for its records: see LayoutOps and TiledOps. Its weights may be quantised.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cuda/plan/layout_cost.hpp"
#include "cuda/plan/problem.hpp"

namespace sievemm::gpu::bitmap_layout {

std::string mask_class(const plan::Problem& problem, double sparsity);
std::vector<std::uint64_t> even_offsets(const plan::LayoutProblem& problem);
double bytes(const plan::LayoutProblem& problem);

// The same two for tiles of a bitmap's shape that take so many bytes each.
std::vector<std::uint64_t> offsets_with(const plan::LayoutProblem& problem, std::uint64_t tile_bytes);
double bytes_with(const plan::LayoutProblem& problem, std::uint64_t tile_bytes);

}  // namespace sievemm::gpu::bitmap_layout
