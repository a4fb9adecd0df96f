// The most arithmetic that a device can do. A multiplication and its addition count as two operations.
#pragma once

#include "bench/problem.hpp"

namespace sievemm::bench {

/// Operations a second. 0 is unknown.
struct ComputePeak {
  double f32 = 0;
  double tensor_f16 = 0;  ///< on dense operands. A CPU has none, and multiplies every type in f32.
  bool has_fp8 = false;

  double per_second(const Types& types) const;
};

/// A GPU's follows from its architecture and its highest clock. The CPU's is measured on this many threads.
ComputePeak compute_peak(Device device, int threads);

}  // namespace sievemm::bench
