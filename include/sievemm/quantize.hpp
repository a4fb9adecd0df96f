// To and from a Matrix in the quantised form, on the host.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sievemm/matrix.hpp"

namespace sievemm {

struct QuantizeOptions {
  WeightFormat format = WeightFormat::int4;
  /// int4 and int8 take 32, 64, 128, a row or the matrix, and e4m3 a row, the matrix or a block. By default it is 128
  /// for int4, a row in 8 bits, and the format's own in fp4.
  std::optional<Group> group = {};
  bool zero_points = false;  ///< for the integers
};

/// Rounds each weight to the nearest that its group can hold. A zero stays zero. The matrix is f16, bf16 or f32, which
/// stays its dtype() and becomes the type of free scales. Throws InputError, naming the element, for a NaN or Inf.
Matrix quantize(const Matrix& matrix, const QuantizeOptions& options = {});

/// The real values, each rounded once to f16, bf16, f32 or f64. Throws InputError if one overflows.
Tensor dequantize(const Matrix& quantized, DType dtype = DType::f32);

inline bool is_quantized(const Matrix& matrix) { return std::holds_alternative<QuantizedForm>(matrix.form()); }

/// Empty unless it is.
inline std::optional<WeightFormat> format_of(const Matrix& matrix) {
  return is_quantized(matrix) ? std::optional(std::get<QuantizedForm>(matrix.form()).format) : std::nullopt;
}

/// Its format, its group and whether it has zero points. Empty unless it is quantised.
inline std::optional<QuantizeOptions> quantize_options_of(const Matrix& matrix) {
  const auto* form = std::get_if<QuantizedForm>(&matrix.form());
  if (form == nullptr) return std::nullopt;
  return QuantizeOptions{form->format, form->group, form->zero_points.has_value()};
}

/// The matrices of a quantised stack, which share its memory. Any other Matrix is its own only one.
std::vector<Matrix> unstacked(const Matrix& matrix);

/// Copies one or more quantised matrices of one shape and format into a stack, which a file can hold.
Matrix stacked(std::span<const Matrix> quantized);

/// Rows or columns [first, last), with the same real values. A group that the cut splits becomes smaller groups. In
/// fp4, whose groups are fixed, that is an InputError.
Matrix rows_of(const Matrix& quantized, std::int64_t first, std::int64_t last);
Matrix columns_of(const Matrix& quantized, std::int64_t first, std::int64_t last);

/// Whether both can be rows of one matrix: they have the same format, groups of columns and scale of the matrix.
bool can_join_rows(const Matrix& upper, const Matrix& lower);
/// Copies one or more such matrices, one below the other.
Matrix joined_rows(std::span<const Matrix> quantized);
/// Takes a row from the upper half and one from the lower in turn, as a gated product needs its gates and ups. In a
/// stack, it does so in each matrix.
Matrix interleaved_halves(const Matrix& quantized);
/// The inverse: the even rows, above the odd ones.
Matrix separated_halves(const Matrix& quantized);

}  // namespace sievemm
