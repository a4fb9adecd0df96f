// Fitted to timings on an H100 SXM, as docs/internals/planner.md describes. plan/staged.hpp says what each is.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::dense_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"wait_us", 0.0285},
    {"intake_bytes_per_us", 204000},
    {"w_weight", 1.8},
    {"memory_bytes_per_us", 68200},
    {"work_us", 0.000459},
    {"promoting_slowdown", 1.05},
    {"sustained_work_us", 0.000519},
    {"sustained_bytes_per_us", 197000},
    {"start_us", 0.44},
    {"accumulator_bytes_per_us", 63000},
    {"tile_end_moves", 2.6},
    {"cluster_us", 1.72},
    {"large_cluster_us", 0.385},
    {"arrival_us", 2.28},
    {"norm_order", 3},
    // See plan::correction().
    {"correction_64", 1.02},
    {"correction_256", 0.98},
    {"correction_more", 0.936},
    // For quantised weights. quantized/sm90_planning.hpp says what each is.
    {"codes_instruction_us", 0.00104},
    {"codes_few_warps", 0.923},
    {"codes_work_us", 0.000248},
    {"codes_overlap_order", 2.75},
    {"codes_wait_us", 0.014},
    {"codes_intake_bytes_per_us", 169000},
    {"codes_memory_share", 2.18},
    {"codes_sustained_work_us", 0.00034},
    {"codes_sustained_bytes_per_us", 5420000},
    {"codes_start_us", 1.52},
    {"codes_shared_start_us", 1.09},
    {"codes_accumulator_bytes_per_us", 77800},
    {"codes_tile_end_moves", 1.94},
    {"codes_cluster_us", 0.458},
    {"codes_large_cluster_us", 0.743},
    {"codes_arrival_us", 1.59},
    {"codes_norm_order", 3.53},
    {"codes_correction_64", 1},
    {"codes_correction_256", 0.943},
    {"codes_correction_more", 0.909},
});

}  // namespace sievemm::gpu::dense_layout
