// Whether the tensor cores can take a quantised matrix's weights in X's type, with none overflowing or losing bits.
#pragma once

#include <optional>

#include "cuda/device/quantization.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm::gpu {

/// As in kernels::ScaleTable.
struct ScaleRange {
  float unit = 1;
  float factor = 1;
  bool fuses = false;
};

/// Empty if no power of two brings all the weights into the range of the matrix's dtype(). They then need
/// Scales::in_f64.
std::optional<ScaleRange> scale_range(const Matrix& quantized, const kernels::Quantization& how);

/// What multiplies every scale.
double matrix_scale_of(const QuantizedForm& form);

}  // namespace sievemm::gpu
