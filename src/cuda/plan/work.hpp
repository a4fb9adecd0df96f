#pragma once

#include <cstdint>
#include <vector>

#include "cuda/device/scheduler/schedule.hpp"
#include "cuda/plan/costs.hpp"

namespace sievemm::plan {

/// In each output tile. With k = 0 there is still one, of empty tiles, so that the bias is stored.
std::int64_t k_tiles_of(const Problem& problem, const kernels::Config& config);

/// A problem cut into one config's output tiles and k-tiles, with the time that each k-tile takes a CTA.
class Work {
 public:
  Work(const Problem& problem, const kernels::Config& config);

  std::int64_t row_blocks() const { return row_blocks_; }
  std::int64_t token_blocks() const { return token_blocks_; }
  std::int64_t tiles() const { return row_blocks_ * token_blocks_; }
  std::int64_t k_tiles() const { return k_tiles_; }
  /// The CTAs that the GPU runs at once.
  std::int64_t ctas() const { return ctas_; }
  const Costs& costs() const { return costs_; }

  /// Microseconds for all the k-tiles before number `unit`, counted through the tiles in order.
  double time_before(std::int64_t unit) const;
  double time_of(kernels::Segment segment) const;

 private:
  std::int64_t row_blocks_;
  std::int64_t token_blocks_;
  std::int64_t k_tiles_;
  std::int64_t ctas_;
  Costs costs_;
  std::vector<double> time_before_;  // empty if all k-tiles take the same time
};

}  // namespace sievemm::plan
