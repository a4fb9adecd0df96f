// Fitted to timings on an H100 SXM, as docs/internals/planner.md describes. plan/staged.hpp says what each is.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::two_of_four_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"wait_us", 0.052},
    {"intake_bytes_per_us", 172000},
    {"w_weight", 1.93},
    {"memory_bytes_per_us", 59500},
    {"work_us", 0.000554},
    {"promoting_slowdown", 1.15},
    {"sustained_work_us", 0.000535},
    {"sustained_bytes_per_us", 305000},
    {"start_us", 1.25},
    {"accumulator_bytes_per_us", 62500},
    {"tile_end_moves", 2.1},
    {"cluster_us", 0.52},
    {"large_cluster_us", 0.39},
    {"arrival_us", 2.6},
    {"norm_order", 4},
    // See plan::correction().
    {"correction_64", 1},
    {"correction_256", 1},
    {"correction_more", 1.08},
    // For quantised weights. quantized/sm90_planning.hpp says what each is.
    {"codes_instruction_us", 0.000726},
    {"codes_few_warps", 1.02},
    {"codes_work_us", 0.000382},
    {"codes_overlap_order", 4.23},
    {"codes_wait_us", 0.013},
    {"codes_intake_bytes_per_us", 110000},
    {"codes_memory_share", 1.36},
    {"codes_sustained_work_us", 0.000352},
    {"codes_sustained_bytes_per_us", 340000},
    {"codes_start_us", 0.743},
    {"codes_shared_start_us", 1.61},
    {"codes_accumulator_bytes_per_us", 78000},
    {"codes_tile_end_moves", 2},
    {"codes_cluster_us", 0.929},
    {"codes_large_cluster_us", 1.04},
    {"codes_arrival_us", 1.54},
    {"codes_norm_order", 5.2},
    {"codes_correction_64", 1},
    {"codes_correction_256", 1},
    {"codes_correction_more", 1},
});

}  // namespace sievemm::gpu::two_of_four_layout
