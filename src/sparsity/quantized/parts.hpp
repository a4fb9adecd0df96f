#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "sievemm/quantize.hpp"
#include "sparsity/quantized/formats.hpp"

namespace sievemm {

/// Along one side. A side without weights still has one if it is a single group.
constexpr std::int64_t group_count(std::int64_t size, std::int64_t group) {
  return group == Group::kAll ? 1 : ceil_div(size, group);
}

/// Whether it is one matrix of 8-bit codes with a float scale for each row, or for all, and nothing else.
bool has_plain_scales(const QuantizedForm& form);

/// Refuses the quantised form, for what works on elements.
void require_elements(const Matrix& matrix);

/// Refuses a stack, for what takes one matrix.
void require_unstacked(const Matrix& matrix);

/// A matrix with zeros where this one has them: itself, unless it is quantised.
Matrix zero_pattern(const Matrix& matrix);

/// Reads the parts of a quantised Matrix, which must outlive it. Rows count through a whole stack.
class QuantizedParts {
 public:
  explicit QuantizedParts(const Matrix& matrix);

  const QuantizedForm& form() const { return form_; }
  std::int64_t groups_across() const { return form_.scales.shape[1]; }

  std::uint64_t code_bits(std::int64_t row, std::int64_t column) const {
    return load_bits(form_.values.as<char>() + row * form_.values.shape[1], bits_, column);
  }
  double code(std::int64_t row, std::int64_t column) const { return values_[code_bits(row, column)]; }

  /// The group that the column would have without an index.
  std::int64_t natural_group(std::int64_t column) const {
    return form_.group.columns == Group::kAll ? 0 : column / form_.group.columns;
  }
  std::int64_t group_of(std::int64_t row, std::int64_t column) const;

  /// Into the scales and the zero points.
  std::int64_t index_of(std::int64_t row, std::int64_t group) const;
  /// With the matrix's own.
  double scale(std::int64_t row, std::int64_t group) const;
  int zero_point(std::int64_t row, std::int64_t group) const;

  /// The real values.
  void read_row(std::int64_t row, std::span<double> out) const;

  /// Writes a byte for each column: 1 where the real value is not zero, and else 0.
  void mark_nonzeros(std::int64_t row, char* marks) const;

 private:
  std::int64_t group_width() const { return form_.group.columns == Group::kAll ? columns_ : form_.group.columns; }
  bool has_scale_of_zero(std::int64_t row) const;

  const QuantizedForm& form_;
  const std::array<double, 256>& values_;
  int bits_;
  std::int64_t columns_;
  std::int64_t matrix_rows_;
};

}  // namespace sievemm
