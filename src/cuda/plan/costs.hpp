#pragma once

#include <vector>

#include "cuda/plan/gpu.hpp"
#include "cuda/plan/problem.hpp"

namespace sievemm::plan {

/// What the parts of a kernel take with one config, in microseconds. They only have to rank a layout's candidates.
struct Costs {
  double k_tile_us = 0;            ///< of one block
  double sustained_k_tile_us = 0;  ///< at the clock that the power limit leaves when every SM is busy
  double start_us = 0;             ///< until the first multiply
  double tile_end_us = 0;
  double move_accumulators_us = 0;  ///< a block's, to or from shared or scratch memory
  double cluster_us = 0;
  double cluster_block_us = 0;
  double large_cluster_us = 0;  ///< what more than two parts add
  double arrival_us = 0;        ///< the round trips to L2 that find the last block of a shared tile
  /// Memory, power and the slowest block each set a limit, and the time is their norm of this order. The lower it is,
  /// the more they slow each other.
  double norm_order = 0;
  /// Where k-tiles differ, each one's time in place of k_tile_us, through the output tiles in order. Only with one
  /// block of tokens: with more, a CTA meets many rows, and the mean will do.
  std::vector<double> each_k_tile_us = {};
};

/// What all blocks together get from memory.
inline double memory_bytes_per_us(const Problem& problem) { return kShareOfPeakBandwidth * problem.peak_bytes_per_us; }

}  // namespace sievemm::plan
