// The bytes and the time of one matrix in each layout, from a few counts.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "cuda/device/config.hpp"
#include "cuda/plan/gpu.hpp"
#include "sievemm/weight.hpp"

namespace sievemm::plan {

/// Matrices of one shape, and the GPU for them.
struct LayoutProblem {
  std::int64_t matrices = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  double density = 0;
  double violating_share = 0;  ///< of the 2:4 layout's tiles, those that violate its pattern
  /// The layouts that have a kernel for the type and take the matrices. Dense is always one.
  std::map<Layout, kernels::Operands> layouts = {};
  Gpu gpu = {};
  std::vector<std::int64_t> expected_tokens = {};  ///< may be none

  double elements() const { return static_cast<double>(rows) * static_cast<double>(columns); }
};

/// Of all the matrices. Both take the nonzeros to be spread evenly.
double layout_bytes(const LayoutProblem& problem, Layout layout);
/// With the best config for one or more tokens. Finding it takes a bounded time, whatever the sizes.
double layout_us(const LayoutProblem& problem, Layout layout, std::int64_t tokens);

}  // namespace sievemm::plan
