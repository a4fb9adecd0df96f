#include "sparsity/quantized/parts.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "core/allocation.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/parallel.hpp"

namespace sievemm {
namespace {

constexpr std::int64_t kMinWeightsForThreads = 1 << 16;

const QuantizedForm& quantized_form(const Matrix& matrix) {
  if (!is_quantized(matrix)) refuse("The matrix is not quantised. Call quantize() first, or use it as it is.");
  return std::get<QuantizedForm>(matrix.form());
}

/// Calls visit(row, its real values), from several threads.
template <class Visit>
void for_each_real_row(const Matrix& matrix, const Visit& visit) {
  constexpr std::int64_t kRowsAtOnce = 16;
  const QuantizedParts parts(matrix);
  const std::int64_t rows = matrix.columns() > 0 ? matrix.rows() : 0;
  FirstFailure failure;
#pragma omp parallel for num_threads(team_if(rows* matrix.columns() > kMinWeightsForThreads))
  for (std::int64_t top = 0; top < rows; top += kRowsAtOnce) {
    failure.attempt([&] {
      std::vector<double> real(matrix.columns());
      for (std::int64_t row = top; row < std::min(top + kRowsAtOnce, rows); ++row) {
        parts.read_row(row, real);
        visit(row, real);
      }
    });
  }
  failure.rethrow();
}

}  // namespace

void require_elements(const Matrix& matrix) {
  if (!is_quantized(matrix)) return;
  refuse("The matrix is quantised, as {}, and this needs its real values. Dequantize it first{}.",
         name(quantized_form(matrix).format), command_hint("dequantize", ""));
}

void require_unstacked(const Matrix& matrix) {
  if (!is_quantized(matrix) || !quantized_form(matrix).batch) return;
  refuse("W is a stack of {}, but this takes one matrix. Pass unstacked(W) as a batch.", *quantized_form(matrix).batch);
}

QuantizedParts::QuantizedParts(const Matrix& matrix)
    : form_(quantized_form(matrix)),
      values_(code_values(form_.format)),
      bits_(description_of(form_.format).bits),
      columns_(matrix.columns()),
      matrix_rows_(matrix.rows() / form_.batch.value_or(1)) {}

std::int64_t QuantizedParts::group_of(std::int64_t row, std::int64_t column) const {
  if (!form_.group_index) return natural_group(column);
  return static_cast<std::int64_t>(load_bits(form_.group_index->data, 32, row / matrix_rows_ * columns_ + column));
}

std::int64_t QuantizedParts::index_of(std::int64_t row, std::int64_t group) const {
  const std::int64_t group_rows = form_.group.rows;
  const std::int64_t down = group_rows == Group::kAll ? 0 : row % matrix_rows_ / group_rows;
  return (row / matrix_rows_ * group_count(matrix_rows_, group_rows) + down) * groups_across() + group;
}

double QuantizedParts::scale(std::int64_t row, std::int64_t group) const {
  const DType dtype = form_.scales.dtype;
  const double own = decode_scale(dtype, load_bits(form_.scales.data, bit_width(dtype), index_of(row, group)));
  if (!form_.matrix_scales) return own;
  const double of_matrix = decode(DType::f32, load_bits(form_.matrix_scales->data, 32, row / matrix_rows_));
  return form_.divides ? own / of_matrix : own * of_matrix;
}

int QuantizedParts::zero_point(std::int64_t row, std::int64_t group) const {
  return form_.zero_points ? form_.zero_points->as<std::int8_t>()[index_of(row, group)] : 0;
}

void QuantizedParts::read_row(std::int64_t row, std::span<double> out) const {
  std::vector<std::pair<double, int>> groups(groups_across());
  for (std::int64_t group = 0; group < groups_across(); ++group)
    groups[group] = {scale(row, group), zero_point(row, group)};
  for (std::int64_t column = 0; column < columns_; ++column) {
    const auto [factor, zero] = groups[group_of(row, column)];
    out[column] = factor * (code(row, column) - zero) + 0.0;  // which turns -0 into +0
  }
}

void QuantizedParts::mark_nonzeros(std::int64_t row, char* marks) const {
  const std::int64_t width = form_.group.columns == Group::kAll ? columns_ : form_.group.columns;
  const std::int64_t run = form_.group_index ? 1 : width;
  const auto* codes = form_.values.as<std::uint8_t>() + row * form_.values.shape[1];
  for (std::int64_t left = 0; left < columns_; left += run) {
    const std::int64_t group = group_of(row, left);
    const bool has_scale = scale(row, group) != 0;
    const double zero = zero_point(row, group);
    for (std::int64_t column = left; column < std::min(left + run, columns_); ++column) {
      const unsigned code = bits_ == 8 ? codes[column] : codes[column / 2] >> column % 2 * 4 & 15;
      marks[column] = static_cast<char>(has_scale && values_[code] != zero);
    }
  }
}

Matrix zero_pattern(const Matrix& matrix) {
  if (!is_quantized(matrix)) return matrix;
  const QuantizedParts parts(matrix);
  const Tensor marks = uninitialized(DType::s8, {matrix.rows(), matrix.columns()});
  const std::int64_t rows = matrix.columns() > 0 ? matrix.rows() : 0;
#pragma omp parallel for num_threads(team_if(marks.size() > kMinWeightsForThreads))
  for (std::int64_t row = 0; row < rows; ++row) parts.mark_nonzeros(row, marks.as<char>() + row * matrix.columns());
  return marks;
}

Tensor dequantize(const Matrix& quantized, DType dtype) {
  if (element_format(dtype).encoding != Encoding::ieee || bit_width(dtype) < 16) {
    refuse("Cannot dequantize to {}. Choose f16, bf16, f32 or f64.", name(dtype));
  }
  Tensor result = uninitialized(dtype, {quantized.rows(), quantized.columns()});
  const int width = bit_width(dtype);
  for_each_real_row(quantized, [&](std::int64_t row, const std::vector<double>& real) {
    for (std::int64_t column = 0; column < std::ssize(real); ++column) {
      const double value = real[column];
      // The processor rounds to f32 many times as fast.
      const bool is_quick = dtype == DType::f32 && std::abs(value) <= std::numeric_limits<float>::max();
      const std::optional<std::uint64_t> bits =
          is_quick ? std::bit_cast<std::uint32_t>(static_cast<float>(value)) : encode(dtype, value);
      if (!bits)
        refuse("The weight at {}, {} is {:g}, which overflows {}. Choose a wider type.", row, column, value,
               name(dtype));
      store_bits(result.data, width, row * quantized.columns() + column, *bits);
    }
  });
  return result;
}

}  // namespace sievemm
