// For an H100 SXM. docs/internals/planner.md says how to fit them.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::hybrid_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"expand_us", 0.27},       // a tile, by one of two warpgroups
    {"expand_many_us", 0.24},  // by one of more, which hide more latency
    {"token_us", 0.0016},      // multiplying a tile
    {"step_us", 0.02},         // of a warp's strays
    {"step_token_us", 0.0005},
    {"sustained_clock", 0.93},  // from 128 tokens up
    {"memory_share", 1.175},    // of a block, over an equal one: some are always held up by expanding
    {"accumulator_bytes_per_us", 90000},
    {"start_us", 3.5},
    {"cluster_us", 0.6},
    {"cluster_block_us", 0.1},
    {"arrival_us", 2.5},
    // See plan::correction().
    {"correction_64", 1.15},
    {"correction_256", 1.27},
    {"correction_more", 1.4},
});

}  // namespace sievemm::gpu::hybrid_layout
