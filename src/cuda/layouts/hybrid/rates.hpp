// For an H100 SXM. docs/internals/planner.md says how to fit them.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::hybrid_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"expand_us", 0.238},       // a tile, by one of two warpgroups
    {"expand_many_us", 0.173},  // by one of more, which hide more latency
    {"token_us", 0.00331},      // multiplying a tile
    {"step_us", 0.0143},        // of a warp's strays
    {"step_token_us", 0.000567},
    {"sustained_clock", 1.21},  // from 128 tokens up
    {"memory_share", 1.12},     // of a block, over an equal one: some are always held up by expanding
    {"accumulator_bytes_per_us", 90000},
    {"start_us", 1.8},
    {"cluster_us", 0.601},
    {"cluster_block_us", 0.0883},
    {"arrival_us", 2.05},
    // See plan::correction().
    {"correction_64", 1.12},
    {"correction_256", 1.01},
    {"correction_more", 0.982},
});

}  // namespace sievemm::gpu::hybrid_layout
