// Fitted to timings on an H100 SXM, as docs/internals/planner.md describes.
#pragma once

#include <array>

#include "cuda/layouts/rates.hpp"

namespace sievemm::gpu::bitmap_layout {

inline constexpr std::array kRates = std::to_array<plan::Rate>({
    {"expand_us", 0.47},        // a tile, by one of two warpgroups
    {"expand_many_us", 0.42},   // by one of more, which hide more latency
    {"expand_8_bit", 1.5},      // times that: such a tile has twice the weights
    {"wait_us", 0.06},          // for X in every batch, where a stage is one atom
    {"token_us", 0.0023},       // multiplying a tile
    {"sustained_clock", 0.93},  // from 128 tokens up
    {"memory_share", 1.175},    // of a block, over an equal one: some are always held up by expanding
    {"accumulator_bytes_per_us", 90000},
    {"start_us", 3.5},
    {"shared_start_us", 1.3},  // on half an SM, the first weights came behind the launch ahead
    {"cluster_us", 0.6},
    {"cluster_block_us", 0.1},
    {"arrival_us", 2.5},
    // See plan::correction().
    {"correction_64", 1.04},
    {"correction_256", 1.1},
    {"correction_more", 1.34},
    // Multiplying zeros draws less power, which leaves a higher clock. So past 256 tokens it is at most:
    {"correction_empty", 1.17},
    {"correction_per_density", 0.32},
    // For quantised weights. quantized/sm90_planning.hpp says what each is.
    {"codes_instruction_us", 0.0008},
    {"codes_few_warps", 1.2},
    {"codes_work_us", 0.000219},
    {"codes_overlap_order", 3.25},
    {"codes_wait_us", 0.026},
    {"codes_intake_bytes_per_us", 97100},
    {"codes_memory_share", 1.2},
    {"codes_sustained_work_us", 0.000253},
    {"codes_sustained_bytes_per_us", 178000},
    {"codes_start_us", 2.17},
    {"codes_shared_start_us", 1.42},
    {"codes_accumulator_bytes_per_us", 88400},
    {"codes_tile_end_moves", 2.86},
    {"codes_cluster_us", 0.845},
    {"codes_large_cluster_us", 0.4},
    {"codes_arrival_us", 2},
    {"codes_norm_order", 4.12},
    {"codes_correction_64", 1},
    {"codes_correction_256", 0.971},
    {"codes_correction_more", 1},
});

}  // namespace sievemm::gpu::bitmap_layout
