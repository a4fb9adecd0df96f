#include "sparsity/scaled.hpp"

#include <cstdint>

#include "core/fail.hpp"
#include "sievemm/forms.hpp"

namespace sievemm {

Tensor prune_scaled(const Matrix& codes, const TensorView& scales, const std::function<Tensor(const Matrix&)>& prune) {
  if (scales.size() == 1) return prune(codes);
  if (bit_width(codes.dtype()) != 8 || scales.dtype != DType::f32 || scales.shape != Shape{codes.rows()}) {
    refuse("Scaled weights have 8 bits and an f32 for each row, and these are {} with {} {} scales for {} rows.",
           name(codes.dtype()), to_string(scales.shape), name(scales.dtype), codes.rows());
  }
  const Tensor result = convert(to_dense(codes), codes.dtype());
  const Tensor real = convert(result, DType::f32);
  const std::int64_t columns = codes.columns();
  for (std::int64_t row = 0; row < codes.rows(); ++row) {
    const float scale = scales.as<float>()[row * scales.strides[0]];
    for (std::int64_t i = row * columns; i < (row + 1) * columns; ++i) real.as<float>()[i] *= scale;
  }
  const Tensor kept = prune(real);
  for (std::int64_t i = 0; i < codes.rows() * columns; ++i) {
    if (kept.as<float>()[i] == 0) result.as<std::uint8_t>()[i] = 0;
  }
  return result;
}

}  // namespace sievemm
