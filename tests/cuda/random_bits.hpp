// Matrices for the tests of the packers.
#pragma once

#include <array>

#include "support/strays.hpp"

namespace sievemm::testing {

inline constexpr std::array kStructuredTypes = {DType::f16,  DType::bf16, DType::f32,
                                                DType::e4m3, DType::e5m2, DType::s8};

/// Any bits at all where with_strays() has a nonzero, NaN and Inf too; the rest is +0 or -0.
inline Tensor random_bits(DType dtype, std::int64_t rows, std::int64_t columns, unsigned percent_broken = 0) {
  const Fill kept = with_strays(dtype, dtype == DType::f32 ? Precision::tf32 : Precision::standard, percent_broken);
  Tensor matrix = zeros(dtype, {rows, columns});
  for (std::int64_t i = 0; i < matrix.size(); ++i) {
    const std::uint64_t mask = kept(i / columns, i % columns) != 0 ? ~0UL : ~element_format(dtype).nonzero_bits();
    store_bits(matrix.data, bit_width(dtype), i, scramble(i) & mask);
  }
  return matrix;
}

/// Any bits at all, NaN and Inf too. The rest have at most the highest, which is -0 in a float and -128 in s8.
inline Tensor unstructured_bits(DType dtype, std::int64_t rows, std::int64_t columns, int percent) {
  Tensor matrix = zeros(dtype, {rows, columns});
  const int width = bit_width(dtype);
  for (std::int64_t i = 0; i < matrix.size(); ++i) {
    const std::uint64_t bits = scramble(i) % (1ULL << width);
    const bool is_kept = static_cast<int>(scramble(~i) % 100) < percent;
    store_bits(matrix.data, width, i, is_kept ? bits : bits & 1ULL << (width - 1));
  }
  return matrix;
}

/// An element as a packer keeps it: +0 for any zero, and outside the matrix.
inline std::uint64_t stored_bits(const Tensor& matrix, std::int64_t row, std::int64_t column) {
  if (row >= matrix.shape[0] || column >= matrix.shape[1]) return 0;
  const std::uint64_t bits = load_bits(matrix.data, bit_width(matrix.dtype), row * matrix.shape[1] + column);
  return is_zero(matrix.dtype, bits) ? 0 : bits;
}

}  // namespace sievemm::testing
