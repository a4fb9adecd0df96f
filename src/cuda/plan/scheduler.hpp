#pragma once

#include <cstdint>

#include "cuda/device/scheduler/schedule.hpp"
#include "cuda/plan/work.hpp"

namespace sievemm::plan {

/// For work with at least one tile. A split has no more parts than a tile has k-tiles.
kernels::Schedule make_schedule(const Work& work, Sharing sharing, int parts);

/// The scratch memory of kernels::PartialSumMemory, in bytes.
struct PartialSumBytes {
  std::int64_t counters = 0;
  std::int64_t sums = 0;

  std::int64_t total() const { return counters + sums; }
};

PartialSumBytes partial_sum_bytes(std::int64_t shared_tiles, std::int64_t ctas, const kernels::Config& config);
PartialSumBytes partial_sum_bytes(const kernels::Schedule& schedule, const kernels::Config& config);

/// The most that this choice needs for this work, or for the same weights with fewer tokens.
std::int64_t max_partial_sum_bytes(const Work& work, const Choice& choice);

}  // namespace sievemm::plan
