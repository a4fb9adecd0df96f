#pragma once

#include <cstdint>
#include <span>

#include "cuda/device/config.hpp"
#include "cuda/layouts/rates.hpp"
#include "cuda/plan/target.hpp"

namespace sievemm::plan {

/// Of a batch in one launch. A Problem then describes one of its matrices, and the most tokens that it can get.
struct Grouping {
  std::int64_t matrices = 0;
  std::int64_t tokens = 0;  ///< of all together
};

/// A product, and the GPU for it. Planning needs nothing else, so it runs without one.
struct Problem {
  kernels::Operands operands;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t tokens = 0;
  std::int64_t w_bytes = 0;
  std::span<const std::uint64_t> tile_offsets;  ///< if the layout has any: see kernels::TiledMatrix
  int multiprocessors = 0;
  double peak_bytes_per_us = 0;
  Target target = {};
  const TrialRates* trial_rates = nullptr;
  Grouping grouping = {};

  Rates rates_of(Layout layout) const { return {layout, trial_rates}; }
};

/// How the work is shared among the blocks.
enum class Sharing : std::uint8_t {
  whole_tiles,
  split_k,   ///< each output tile in equal parts, a CTA for each
  stream_k,  ///< runs of equal cost, a CTA for each, wherever tiles end
};

/// One way to run a Problem.
struct Choice {
  kernels::Config config;
  Sharing sharing = Sharing::whole_tiles;
  int parts = 1;        ///< for split_k
  int ctas_per_sm = 1;  ///< a long grouped product also takes the half of each SM that is meant for the next launch
};

}  // namespace sievemm::plan
