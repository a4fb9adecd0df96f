#pragma once

#include <cstdint>

#include "core/view.hpp"
#include "cuda/jit/kernel.hpp"

namespace sievemm::gpu {

/// Gathers a matrix with any strides into rows without gaps, on one GPU. It is how every kernel gets an operand that a
/// tensor map can't describe.
class StridedCopy {
 public:
  /// Compiles; operator() only launches.
  StridedCopy(Device device, int element_bytes, bool pdl = false);

  static KernelSource source(int element_bytes);

  /// `pitch` counts elements from one row of `destination` to the next.
  void operator()(Strided<const void> matrix, std::int64_t rows, std::int64_t columns, void* destination,
                  std::int64_t pitch, Stream stream) const;

 private:
  Kernel kernel_;
  int element_bytes_;
  bool pdl_;
};

}  // namespace sievemm::gpu
