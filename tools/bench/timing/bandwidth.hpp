#pragma once

#include <cstddef>
#include <vector>

#include "bench/timing/timer.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm::bench {

/// Finds how fast some threads can read the host's memory, of the kind that weights lie in.
class BandwidthProbe {
 public:
  explicit BandwidthProbe(int threads);

  /// Reads kColdBytes, which also empties the caches. Each call takes the next way of reading.
  void read();
  /// From the fastest read so far, and the way with the fastest median.
  MemoryFloor floor() const;

 private:
  int threads_;
  Tensor memory_;
  std::size_t reads_ = 0;
  std::vector<std::vector<double>> microseconds_;  ///< of each way's reads
};

}  // namespace sievemm::bench
