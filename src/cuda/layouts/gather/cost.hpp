// The gather layout's bytes and times for given cuts, if the nonzeros are spread evenly.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <string>
#include "cuda/layouts/gather/tile.hpp"
#include "cuda/layouts/rates.hpp"
#include "cuda/plan/gpu.hpp"

namespace sievemm::plan {

struct GatherProblem {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t nonzeros = 0;
  Gpu gpu = {};
  const TrialRates* trial_rates = nullptr;
};

struct GatherCuts {
  std::int64_t bands = 1;  ///< the most
  /// The most for an uneven mask. Bands that are almost as tall as can be have no room to trade rows for cost.
  std::int64_t uneven_bands = 1;
  std::uint32_t max_band_rows = 0;
  std::uint32_t chunk_columns = 0;
  std::uint32_t max_parts = 1;  ///< a launch may give each band any power of two of blocks, up to this
};

struct GatherLaunch {
  std::size_t copy = 0;
  kernels::gather::Block block = {};
  std::uint32_t parts = 1;
  double us = 0;  ///< of one launch in a row of them, under PDL, comparable with estimate_us()
};

double gather_bytes(const GatherProblem& problem, std::span<const GatherCuts> copies);

/// Every way to run one or more tokens, from the fastest.
std::vector<GatherLaunch> gather_launches(const GatherProblem& problem, std::span<const GatherCuts> copies,
                                          std::int64_t tokens);

/// For a WayEstimate.
std::string describe(const GatherLaunch& launch, std::span<const GatherCuts> copies);

}  // namespace sievemm::plan
