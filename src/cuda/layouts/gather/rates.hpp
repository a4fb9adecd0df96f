// Fitted to timings on an H100 SXM, as docs/internals/planner.md describes. BlockCosts in cost.cpp says what the first
// are.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::gather_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"narrow_step_us", 0.0185},
    {"narrow_stretch_us", 0.0004},
    {"narrow_tile_us", 0.624},
    {"narrow_start_us", 1.38},
    {"narrow_tile_wait_us", 0.211},
    {"narrow_row_wait_us", 0.000532},
    {"wide_step_us", 0.032},
    {"wide_stretch_us", 0.000877},
    {"wide_tile_us", 0.85},
    {"wide_start_us", 1.43},
    {"wide_tile_wait_us", 0.52},
    {"wide_row_wait_us", 0.00025},
    {"alone_step_us", 0.0265},
    {"alone_stretch_us", 0.00164},
    {"alone_tile_us", 0.58},
    {"alone_start_us", 2.7},
    {"alone_tile_wait_us", 0.58},
    {"alone_row_wait_us", 0.000794},
    {"cluster_us", 0.32},  // for each doubling
    {"launch_us", 0.351},
    // See plan::correction().
    {"correction_64", 1.04},
    {"correction_256", 1.04},
    {"correction_more", 1.01},
});

}  // namespace sievemm::gpu::gather_layout
