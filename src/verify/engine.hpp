// The two jobs of the verifier, each on the CPU and on a GPU: sum the products in f64, and judge a result by the sums.
#pragma once

#include <cstdint>

#include "sievemm/matrix.hpp"
#include "verify/tally.hpp"

namespace sievemm::verifier {

struct Sizes {
  std::int64_t tokens = 0;
  std::int64_t m = 0;
  std::int64_t k = 0;
};

/// Where a job runs. Rows and Sums are in that device's memory.
struct Place {
  Device device;
  Stream stream = nullptr;
  int threads = 1;
};

struct Operands {
  Matrix w;  ///< on any device
  Rows x;
  Rows bias;  ///< one row; its data is null without a bias
};

// Fill sums[tokens][m], which has at least one element, and return whether all the operands are integers.
bool sum_on_cpu(const Operands& operands, const Sizes& sizes, Sums* sums, const Place& place);
bool sum_on_gpu(const Operands& operands, const Sizes& sizes, Sums* sums, const Place& place);

Tally judge_on_cpu(const Rule& rule, const Sums* sums, const Rows& y, const Sizes& sizes, const Place& place);
Tally judge_on_gpu(const Rule& rule, const Sums* sums, const Rows& y, const Sizes& sizes, const Place& place);

}  // namespace sievemm::verifier
