// The two jobs of the verifier, each on the CPU and on a GPU: sum the products in f64, and judge a result by the sums.
#pragma once

#include <cstdint>
#include <vector>

#include "sievemm/matrix.hpp"
#include "verify/tally.hpp"

namespace sievemm::verifier {

/// Where a job runs. Rows and Sums are in that device's memory.
struct Place {
  Device device;
  Stream stream = nullptr;
  int threads = 1;
};

/// What summing fills in for one matrix.
struct Totals {
  Sums* sums;       ///< [tokens][W's rows], with at least one element
  float* nonzeros;  ///< [W's rows]
};

// W may be on any device.
IntegerSizes sum_on_cpu(const Matrix& matrix, const Rows& x, std::int64_t tokens, Totals totals, const Place& place);
IntegerSizes sum_on_gpu(const Matrix& w, const Rows& x, std::int64_t tokens, Totals totals, const Place& place);

/// What judging leaves on the host.
struct Survey {
  Tally tally;
  std::vector<Facts> sample;
};

Survey judge_on_cpu(const Rule& rule, const Rows& y, std::int64_t outputs, const Place& place);
Survey judge_on_gpu(const Rule& rule, const Rows& y, std::int64_t outputs, const Place& place);

}  // namespace sievemm::verifier
