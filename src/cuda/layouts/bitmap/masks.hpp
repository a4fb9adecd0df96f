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

}  // namespace sievemm::gpu::bitmap_layout
