// Fitted to timings on an H100 SXM, as docs/internals/planner.md describes. plan/staged.hpp says what each is.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::two_of_four_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"wait_us", 0.0536},
    {"intake_bytes_per_us", 195000},
    {"w_weight", 1.92},
    {"memory_bytes_per_us", 50400},
    {"work_us", 0.000609},
    {"promoting_slowdown", 1.02},
    {"sustained_work_us", 0.000766},
    {"sustained_bytes_per_us", 305000},
    {"start_us", 0.626},
    {"accumulator_bytes_per_us", 60700},
    {"tile_end_moves", 2.48},
    {"cluster_us", 0.6},
    {"large_cluster_us", 0.3},
    {"arrival_us", 1.18},
    {"norm_order", 3.88},
    // See plan::correction().
    {"correction_64", 1},
    {"correction_256", 0.971},
    {"correction_more", 0.856},
    // For quantised weights. quantized/sm90_planning.hpp says what each is.
    {"codes_instruction_us", 0.000944},
    {"codes_few_warps", 1.05},
    {"codes_work_us", 0.000382},
    {"codes_overlap_order", 4.23},
    {"codes_wait_us", 0.00769},
    {"codes_intake_bytes_per_us", 143000},
    {"codes_memory_share", 1.61},
    {"codes_sustained_work_us", 0.000298},
    {"codes_sustained_bytes_per_us", 184000},
    {"codes_start_us", 0.878},
    {"codes_shared_start_us", 0.867},
    {"codes_accumulator_bytes_per_us", 78000},
    {"codes_tile_end_moves", 1.82},
    {"codes_cluster_us", 0.715},
    {"codes_large_cluster_us", 0.727},
    {"codes_arrival_us", 1.82},
    {"codes_norm_order", 3.64},
    {"codes_correction_64", 1},
    {"codes_correction_256", 0.909},
    {"codes_correction_more", 0.909},
});

}  // namespace sievemm::gpu::two_of_four_layout
