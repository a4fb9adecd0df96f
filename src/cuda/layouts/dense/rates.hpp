// Fitted to timings on an H100 SXM, as docs/internals/planner.md describes. plan/staged.hpp says what each is.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::dense_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"wait_us", 0.0285},
    {"intake_bytes_per_us", 204000},
    {"w_weight", 1.8},
    {"memory_bytes_per_us", 75000},
    {"work_us", 0.000433},
    {"promoting_slowdown", 1.05},
    {"sustained_work_us", 0.000519},
    {"sustained_bytes_per_us", 311000},
    {"start_us", 0.9},
    {"accumulator_bytes_per_us", 48500},
    {"tile_end_moves", 2.6},
    {"cluster_us", 1.4},
    {"large_cluster_us", 0.5},
    {"arrival_us", 3.5},
    {"norm_order", 3},
    // See plan::correction().
    {"correction_64", 1.02},
    {"correction_256", 0.98},
    {"correction_more", 1.06},
    // For quantised weights. quantized/sm90_planning.hpp says what each is.
    {"codes_instruction_us", 0.0008},
    {"codes_few_warps", 1.2},
    {"codes_work_us", 0.000219},
    {"codes_overlap_order", 3.25},
    {"codes_wait_us", 0.02},
    {"codes_intake_bytes_per_us", 100000},
    {"codes_memory_share", 2.4},
    {"codes_sustained_work_us", 0.000363},
    {"codes_sustained_bytes_per_us", 861000},
    {"codes_start_us", 1.38},
    {"codes_shared_start_us", 2.03},
    {"codes_accumulator_bytes_per_us", 108000},
    {"codes_tile_end_moves", 3.28},
    {"codes_cluster_us", 0.595},
    {"codes_large_cluster_us", 1.14},
    {"codes_arrival_us", 1.59},
    {"codes_norm_order", 5.2},
    {"codes_correction_64", 1},
    {"codes_correction_256", 1},
    {"codes_correction_more", 1},
});

}  // namespace sievemm::gpu::dense_layout
