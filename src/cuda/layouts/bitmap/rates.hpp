// Fitted to timings on an H100 SXM, as docs/internals/planner.md describes.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::bitmap_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"expand_us", 0.471},        // a tile, by one of two warpgroups
    {"expand_many_us", 0.433},   // by one of more, which hide more latency
    {"expand_8_bit", 1.46},      // times that: such a tile has twice the weights
    {"wait_us", 0.0583},         // for X in every batch, where a stage is one atom
    {"token_us", 0.00269},       // multiplying a tile
    {"sustained_clock", 0.903},  // from 128 tokens up
    {"memory_share", 1.175},     // of a block, over an equal one: some are always held up by expanding
    {"accumulator_bytes_per_us", 90000},
    {"start_us", 1.83},
    {"shared_start_us", 1.03},  // on half an SM, the first weights came behind the launch ahead
    {"cluster_us", 0.273},
    {"cluster_block_us", 0.1},
    {"arrival_us", 2.2},
    // See plan::correction().
    {"correction_64", 1.04},
    {"correction_256", 1.04},
    {"correction_more", 1.25},
    // Multiplying zeros draws less power, which leaves a higher clock. So past 256 tokens it is at most:
    {"correction_empty", 0.98},
    {"correction_per_density", 0.25},
    // For quantised weights. quantized/sm90_planning.hpp says what each is.
    {"codes_instruction_us", 0.000777},
    {"codes_few_warps", 1.2},
    {"codes_work_us", 0.000225},
    {"codes_overlap_order", 3.85},
    {"codes_wait_us", 0.02},
    {"codes_intake_bytes_per_us", 126000},
    {"codes_memory_share", 1.2},
    {"codes_sustained_work_us", 0.000253},
    {"codes_sustained_bytes_per_us", 231000},
    {"codes_start_us", 2.17},
    {"codes_shared_start_us", 0.645},
    {"codes_accumulator_bytes_per_us", 88400},
    {"codes_tile_end_moves", 2.86},
    {"codes_cluster_us", 0.5},
    {"codes_large_cluster_us", 0.676},
    {"codes_arrival_us", 1.82},
    {"codes_norm_order", 4},
    {"codes_correction_64", 1},
    {"codes_correction_256", 0.971},
    {"codes_correction_more", 0.909},
});

}  // namespace sievemm::gpu::bitmap_layout
