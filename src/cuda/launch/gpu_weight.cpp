#include "cuda/launch/gpu_weight.hpp"

#include "core/fail.hpp"
#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {

void require_plannable(std::int64_t tokens) {
  if (tokens > kLargestDimension) {
    refuse("A plan for {} tokens is past the GPU's limit of {}. Multiply in batches.", tokens, kLargestDimension);
  }
}

void require_room(const Matrix& matrix, std::int64_t bytes, Device device) {
  if (bytes > properties(device).memory_bytes) {
    refuse("Packed, a {}x{} matrix takes at least {} bytes, and {} has {}. Split the matrix.", matrix.rows(),
           matrix.columns(), bytes, name(device), properties(device).memory_bytes);
  }
}

Allocator allocator_of(const WeightOptions& options) { return options.allocator ? options.allocator : allocate; }

}  // namespace sievemm::gpu
