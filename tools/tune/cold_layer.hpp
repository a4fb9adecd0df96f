#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "api/weight_state.hpp"
#include "bench/providers.hpp"
#include "cuda/launch/gpu_weight.hpp"

namespace sievemm::tune {

/// A candidate whose estimate is over this many times the best is not timed.
inline constexpr double kHopeless = 2;

/// One layer on a GPU, in enough copies that no launch finds its weights in L2.
class ColdLayer {
 public:
  using Load = std::function<std::unique_ptr<PlannedKernel>(const gpu::GpuWeight& copy)>;

  /// The sweep must outlive it.
  ColdLayer(const bench::Layer& layer, bench::OwnWeights weights, Layout layout, const bench::Sweep& sweep);

  const gpu::GpuWeight& weight() const;
  bench::Row row_for(std::int64_t tokens) const;

  /// For bench::race(): an entry for each kernel, all with one X and one reference.
  std::vector<bench::Entry> entries(std::int64_t tokens, std::span<const Load> kernels) const;

 private:
  const bench::Sweep& sweep_;
  bench::OwnWeights weights_;
  std::vector<WeightData> copies_;
  bench::Row row_;
};

}  // namespace sievemm::tune
