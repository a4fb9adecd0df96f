// Fitted to timings on an H100 SXM, as docs/internals/planner.md describes. The rest are the 2:4 layout's.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::split_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"stage_us", 0.0309},  // a remainder's round of barriers
    // See plan::correction().
    {"correction_64", 1.03},
    {"correction_256", 1.03},
    {"correction_more", 0.914},
});

}  // namespace sievemm::gpu::split_layout
