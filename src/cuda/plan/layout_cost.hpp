// The bytes and the time of one matrix in each layout, from a few counts.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cuda/device/config.hpp"
#include "cuda/layouts/rates.hpp"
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
  DType dtype = DType::f16;    ///< as operand_type() gives it
  Precision precision = Precision::standard;
  /// The layouts that have a kernel for the type and suit the matrices. Dense is always one.
  std::set<Layout> layouts = {};
  Gpu gpu = {};
  std::vector<std::int64_t> expected_tokens = {};  ///< may be none
  const TrialRates* trial_rates = nullptr;
  std::optional<double> stray_share = {};  ///< of the weights, as in a Survey. Without one, that of a uniform mask

  // Of quantised weights, whose `dtype` is X's:
  kernels::Quantization quantization = {};
  bool sorts_columns = false;  ///< as Arrangement says. 2:4 then looks up each column's group instead
  std::int64_t groups_across = 1;

  kernels::Operands operands(Layout layout) const;
  double elements() const { return static_cast<double>(rows) * static_cast<double>(columns); }
  int element_bytes() const { return bit_width(dtype) / 8; }
  /// Of 64 rows by so many dense bytes.
  double tiles(int row_bytes) const;
  Rates rates_of(Layout layout) const { return {layout, trial_rates}; }
};

struct WayEstimate {
  std::string name;  ///< tells it from the other ways for its weight and tokens
  double us = 0;
};

/// Of all the matrices. Both take the nonzeros to be spread evenly.
double layout_bytes(const LayoutProblem& problem, Layout layout);
/// With the best config for one or more tokens. Finding it takes a bounded time, whatever the sizes.
double layout_us(const LayoutProblem& problem, Layout layout, std::int64_t tokens);

/// A layout's costs only have to rank its own ways. This is its times over those estimates: the rate correction_64 up
/// to 64 tokens, correction_256 up to 256, and correction_more beyond.
double correction(const Rates& rates, std::int64_t tokens);

// For the records of layouts that run on the shared kernels.
double tiled_us(const LayoutProblem& whole, Layout layout, std::int64_t tokens, double sm90_correction);
std::vector<WayEstimate> tiled_ways(const LayoutProblem& problem, Layout layout, std::int64_t tokens);

template <Layout kLayout>
double tiled_us(const LayoutProblem& problem, std::int64_t tokens) {
  return tiled_us(problem, kLayout, tokens, correction(problem.rates_of(kLayout), tokens));
}

template <Layout kLayout>
std::vector<WayEstimate> tiled_ways(const LayoutProblem& problem, std::int64_t tokens) {
  return tiled_ways(problem, kLayout, tokens);
}

}  // namespace sievemm::plan
