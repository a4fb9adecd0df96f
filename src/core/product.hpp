#pragma once

#include <cstdint>

#include "core/view.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm {

/// The operands of one Y[tokens, m] = X[tokens, k] · Wᵀ + bias, as a back end gets them: checked against the weight,
/// on its device, with at least one token and one row. X has W's type.
struct Product {
  std::int64_t tokens = 0;
  Strided<const void> x;
  Strided<void> y;
  DType y_dtype = DType::f32;
  const void* bias = nullptr;  ///< null without one
  std::int64_t bias_stride = 1;
  DType bias_dtype = DType::f32;
};

}  // namespace sievemm
