#include "sparsity/quantized/parts.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/allocation.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/parallel.hpp"
#include "sparsity/elements.hpp"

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

bool has_plain_scales(const QuantizedForm& form) {
  const bool has_more = form.zero_points || form.group_index || form.matrix_scales || form.batch;
  return description_of(form.format).bits == 8 && !has_more && bit_width(form.scales.dtype) > 8 &&
         (form.group == Group::row() || form.group == Group::matrix());
}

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
  const auto* codes = form_.values.as<std::uint8_t>() + row * form_.values.shape[1];
  const std::int64_t run = form_.group_index ? 1 : group_width();
  const char* index = form_.group_index ? form_.group_index->as<char>() + row / matrix_rows_ * columns_ * 4 : nullptr;
  for (std::int64_t left = 0, next = 0; left < columns_; left += run, ++next) {
    const auto [factor, zero] = groups[index != nullptr ? load_bits(index, 32, left) : next];
    for (std::int64_t column = left, end = std::min(left + run, columns_); column < end; ++column) {
      const unsigned code = bits_ == 8 ? codes[column] : codes[column >> 1] >> (column & 1) * 4 & 15;
      out[column] = factor * (values_[code] - zero) + 0.0;  // which turns -0 into +0
    }
  }
}

void QuantizedParts::mark_nonzeros(std::int64_t row, char* marks) const {
  // A weight is zero if these bits of its code are its group's `zero`.
  const FormatDescription& format = description_of(form_.format);
  const auto bits = static_cast<std::uint8_t>(format.is_integer() ? 0xff : (1 << (bits_ - 1)) - 1);
  const int offset = format.is_integer() && bits_ == 4 ? kInt4Offset : 0;
  const std::int64_t columns = columns_;
  const auto* codes = form_.values.as<std::uint8_t>() + row * form_.values.shape[1];
  if (bits_ == 8) std::copy_n(codes, columns, marks);
  if (bits_ == 4) {
    for (std::int64_t pair = 0; pair < columns / 2; ++pair) {
      marks[2 * pair] = static_cast<char>(codes[pair] & 15);
      marks[2 * pair + 1] = static_cast<char>(codes[pair] >> 4);
    }
    if (columns % 2 != 0) marks[columns - 1] = static_cast<char>(codes[columns / 2] & 15);
  }

  const std::int64_t first = index_of(row, 0);
  const auto* zero_points = form_.zero_points ? form_.zero_points->as<std::int8_t>() + first : nullptr;
  const std::int64_t width = group_width();
  const auto mark = [=](std::int64_t left, std::int64_t right, int zero_point) {
    const auto zero = static_cast<std::uint8_t>(zero_point + offset);
    for (std::int64_t column = left; column < right; ++column) {
      marks[column] = static_cast<char>((static_cast<std::uint8_t>(marks[column]) & bits) != zero);
    }
  };
  if (zero_points == nullptr) {
    mark(0, columns, 0);
  } else if (form_.group_index) {
    const char* index = form_.group_index->as<char>() + row / matrix_rows_ * columns * 4;
    for (std::int64_t column = 0; column < columns; ++column) {
      mark(column, column + 1, zero_points[load_bits(index, 32, column)]);
    }
  } else {
    for (std::int64_t left = 0; left < columns; left += width) {
      mark(left, std::min(left + width, columns), zero_points[left / width]);
    }
  }

  if (!has_scale_of_zero(row)) return;
  for (std::int64_t column = 0; column < columns; ++column) {
    if (scale(row, group_of(row, column)) == 0) marks[column] = 0;
  }
}

bool QuantizedParts::has_scale_of_zero(std::int64_t row) const {
  if (form_.matrix_scales && is_zero(DType::f32, load_bits(form_.matrix_scales->data, 32, row / matrix_rows_))) {
    return true;
  }
  if (form_.scales.dtype == DType::e8m0) return false;
  const std::uint64_t magnitude = element_format(form_.scales.dtype).nonzero_bits();
  return with_elements(form_.scales.dtype, [&]<class Words>(Words) {
    auto least = static_cast<typename Words::Word>(magnitude);
    for (std::int64_t i = index_of(row, 0), end = i + groups_across(); i < end; ++i) {
      least = std::min<typename Words::Word>(least, Words::load(form_.scales.data, i) & magnitude);
    }
    return least == 0;
  });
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
    // The processor rounds to f32 many times as fast.
    const auto fits_f32 = [](double value) { return std::abs(value) <= std::numeric_limits<float>::max(); };
    if (dtype == DType::f32 && std::ranges::all_of(real, fits_f32)) {
      std::ranges::transform(real, result.as<float>() + row * quantized.columns(),
                             [](double value) { return static_cast<float>(value); });
      return;
    }
    for (std::int64_t column = 0; column < std::ssize(real); ++column) {
      const double value = real[column];
      const std::optional<std::uint64_t> bits = encode(dtype, value);
      if (!bits)
        refuse("The weight at {}, {} is {:g}, which overflows {}. Choose a wider type.", row, column, value,
               name(dtype));
      store_bits(result.data, width, row * quantized.columns() + column, *bits);
    }
  });
  return result;
}

}  // namespace sievemm
