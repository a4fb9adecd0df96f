// What the weights of all the GPU's layouts share.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/backend.hpp"
#include "cuda/plan/layout_cost.hpp"

namespace sievemm::gpu {

class GpuWeight;

/// One of the ways to run a product that GpuWeight::plan() weighs.
struct Way {
  plan::WayEstimate estimate;
  /// Compiles and loads it, for the weight that gave it or for a clone.
  std::function<std::unique_ptr<PlannedKernel>(const GpuWeight& weight)> load;
};

class GpuWeight : public PackedWeight {
 public:
  /// For one or more tokens of W's type, from the fastest by estimate.
  virtual std::vector<Way> ways(std::int64_t tokens) const = 0;
};

/// TMA takes 32-bit coordinates, and a multicast cluster may overhang the matrix.
constexpr std::int64_t kLargestDimension = (std::int64_t{1} << 31) - 1024;

void require_plannable(std::int64_t tokens);
/// Refuses a matrix at once whose packed `bytes` are more than the GPU has.
void require_room(const Matrix& matrix, std::int64_t bytes, Device device);

Allocator allocator_of(const WeightOptions& options);

/// Only the dense form can be on a GPU.
inline const ConstTensor& values_on_gpu(const Matrix& matrix) { return std::get<DenseForm>(matrix.form()).values; }

}  // namespace sievemm::gpu
