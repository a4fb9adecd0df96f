// What the parts of the bitmap kernel cost, in microseconds. The constants are fitted to timings of every default
// config on an H100 SXM. They only have to rank the candidates.
#pragma once

#include <algorithm>

#include "plan/problem.hpp"

namespace sievemm::plan::model {

/// One step of a block whose operands are there: expanding W and multiplying, which share the SM's issue slots.
inline double step_us(const kernels::BitmapConfig& config) {
  const double expanding_us = config.warpgroups() > 2 ? 0.42 : 0.47;  // more warps hide more latency
  const double waiting_us = config.stage_columns == 64 ? 0.06 : 0;    // a wait for X in every batch
  return std::max(config.warpgroups(), 2) * (expanding_us + waiting_us + 0.0023 * config.tokens);
}

/// What all blocks together get from memory.
inline double memory_bytes_per_us(const Problem& problem) { return 0.92 * problem.peak_bytes_per_us; }

/// What one block gets while all stream. It is more than an equal share, since some are always held up by expanding.
inline double block_bytes_per_us(const Problem& problem) {
  return 1.2 * memory_bytes_per_us(problem) / problem.multiprocessors;
}

/// With wide blocks the power limit binds, and the clock falls until all SMs do about what this share would at full
/// speed. Using the last few SMs then gains nothing.
inline double sustained_share(const kernels::BitmapConfig& config) { return config.tokens >= 128 ? 0.87 : 1; }

/// Until the first multiply. A block that shares its SM has loaded its first weights behind the launch ahead.
inline double start_us(const kernels::BitmapConfig& config) { return config.blocks_per_sm > 1 ? 1.3 : 3.5; }

/// Storing a block's sums to Y or to scratch memory, or loading one part of them back.
inline double move_sums_us(const kernels::BitmapConfig& config) { return config.sum_bytes() / 90'000.0; }

inline double cluster_sum_us(const kernels::BitmapConfig& config, int blocks) {
  return 0.6 + 0.1 * blocks + move_sums_us(config);
}

/// The round trips to L2 that find the last block of a shared tile and bring it the parts.
constexpr double kArrivalUs = 2.5;

/// The share of the SMs that clusters of more than two blocks can fill: a cluster must lie within one GPC.
constexpr double kLargeClusterFill = 0.85;

}  // namespace sievemm::plan::model
