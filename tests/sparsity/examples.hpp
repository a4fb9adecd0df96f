#pragma once

#include <cstdint>
#include <vector>

#include "core/element.hpp"
#include "sievemm/forms.hpp"

namespace sievemm::testing {

/// A row-major tensor whose elements have these bits.
inline Tensor with_bits(DType dtype, const Shape& shape, const std::vector<std::uint64_t>& bits) {
  Tensor tensor = zeros(dtype, shape);
  for (std::int64_t i = 0; i < std::ssize(bits); ++i) store_bits(tensor.data, bit_width(dtype), i, bits[i]);
  return tensor;
}

/// A row-major tensor of these numbers.
inline Tensor with_values(DType dtype, const Shape& shape, const std::vector<double>& values) {
  return convert(TensorView(values.data(), DType::f64, shape), dtype);
}

/// Every element in row order, by Matrix::read_row.
inline std::vector<double> values_of(const Matrix& matrix) {
  std::vector<double> values;
  const Tensor buffer = zeros(matrix.dtype(), {matrix.columns()});
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    matrix.read_row(row, 0, matrix.columns(), buffer.data);
    for (std::int64_t column = 0; column < matrix.columns(); ++column) {
      values.push_back(decode(matrix.dtype(), load_bits(buffer.data, bit_width(matrix.dtype()), column)));
    }
  }
  return values;
}

inline std::vector<Matrix> in_each_form(const Matrix& matrix) {
  return {to_form(matrix, FormKind::dense), to_form(matrix, FormKind::bitmask), to_form(matrix, FormKind::csr)};
}

}  // namespace sievemm::testing
