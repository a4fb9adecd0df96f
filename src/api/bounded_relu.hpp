#pragma once

#include "sievemm/matmul.hpp"

namespace sievemm {

/// cuSPARSELt's ReLU: 0 up to the threshold, and then the value, up to the bound. Only a GPU has it.
struct BoundedRelu {
  float threshold = 0;
  float bound = 0;

  /// Plan::run with this activation, for options that have neither one of their own nor a clamp.
  void run(const Plan& plan, const TensorView& x, const MutableTensorView& y, const RunOptions& options,
           Stream stream) const;
};

}  // namespace sievemm
