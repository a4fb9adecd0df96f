// The bitmap's part of gpu::TiledOps for its sm90 kernel.
#pragma once

#include <optional>
#include <vector>

#include "cuda/plan/costs.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::gpu::bitmap_layout::sm90 {

std::vector<kernels::Config> defaults(kernels::Operands operands);
kernels::Config fit(kernels::Operands operands, TileShape block, std::optional<int> stages, bool cluster_reduction);
kernels::BrokenRule broken_rule(const kernels::Config& config);
plan::Costs costs(const plan::Problem& problem, const kernels::Config& config);

/// With the rates of the config's layout, where a warpgroup's tile takes the SM this long.
plan::Costs costs_with(const plan::Problem& problem, const kernels::Config& config, double tile_us);

/// As in plan::Costs, where a k-tile takes at least `k_tile_us`, and a block gets this much of an equal share of
/// memory.
std::vector<double> each_k_tile_us(const plan::Problem& problem, const kernels::Config& config, double k_tile_us,
                                   double memory_share);

}  // namespace sievemm::gpu::bitmap_layout::sm90
