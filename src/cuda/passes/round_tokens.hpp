#pragma once

#include <cstdint>

#include "cuda/device/passes/round_tokens_arguments.hpp"
#include "cuda/jit/kernel.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm::gpu {

/// Rounds an X of floats to the 8-bit type of a product's weights, on one GPU.
class RoundTokens {
 public:
  /// What X is divided by: a token's largest magnitude over the type's, unless one of these is set.
  struct Scaling {
    bool by_tensor = false;        ///< the largest such scale of any finite token
    const float* fixed = nullptr;  ///< one value, on the GPU
  };

  /// Compiles; operator() only launches.
  RoundTokens(Device device, DType from, DType to);

  static KernelSource source(DType from, DType to);

  /// Where the scales start in the result. The rounded elements come before.
  static std::int64_t scales_offset(std::int64_t tokens, std::int64_t columns);
  static std::int64_t result_bytes(std::int64_t tokens, std::int64_t columns);

  /// X has no gaps, and `result` is aligned to 16 bytes.
  void operator()(const void* x, std::int64_t tokens, std::int64_t columns, Scaling scaling, void* result,
                  Stream stream) const;

 private:
  Kernel kernel_;
  std::int64_t multiprocessors_;
  bool pdl_;
};

}  // namespace sievemm::gpu
