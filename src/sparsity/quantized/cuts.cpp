// Cuts quantised matrices apart and joins them. No code and no scale changes.
#include <algorithm>
#include <numeric>
#include <tuple>

#include "core/allocation.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm {
namespace {

using Indices = std::vector<std::int64_t>;

/// For each piece of `step` in [first, last), the group of `side` that it lies in.
Indices groups_under(std::int64_t first, std::int64_t last, std::int64_t step, std::int64_t side) {
  if (step == Group::kAll) return {0};
  Indices groups;
  for (std::int64_t at = first; at < last; at += step) groups.push_back(side == Group::kAll ? 0 : at / side);
  return groups;
}

ConstTensor picked(const ConstTensor& table, const Indices& rows, const Indices& columns) {
  const Tensor result = uninitialized(table.dtype, {std::ssize(rows), std::ssize(columns)});
  with_elements(table.dtype, [&]<class Words>(Words) {
#pragma omp parallel for num_threads(team_if(result.size() > kParallelWork))
    for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
      for (std::int64_t column = 0; column < std::ssize(columns); ++column) {
        Words::store(result.data, row * std::ssize(columns) + column,
                     Words::load(table.data, rows[row] * table.shape[1] + columns[column]));
      }
    }
  });
  return result;
}

Indices all_of(std::int64_t count) { return groups_under(0, count, 1, 1); }

void pick_groups(QuantizedForm& form, const Indices& down, const Indices& across) {
  form.scales = picked(form.scales, down, across);
  if (form.zero_points) form.zero_points = picked(*form.zero_points, down, across);
}

/// The largest groups that a cut at `first` leaves whole.
std::int64_t side_after_cut(std::int64_t side, std::int64_t first) {
  return side == Group::kAll ? side : std::gcd(side, first);
}

QuantizedForm form_to_cut(const Matrix& matrix, std::string_view what, std::int64_t first, std::int64_t last,
                          std::int64_t size) {
  require_unstacked(matrix);
  if (first < 0 || first > last || last > size) {
    refuse("The {} from {} up to {} do not lie within the matrix's {}.", what, first, last, size);
  }
  return QuantizedParts(matrix).form();
}

/// Keeps the groups that the columns use. Their width only says how many there are.
void cut_indexed_groups(const QuantizedParts& parts, std::int64_t first, std::int64_t last, QuantizedForm& form) {
  Indices used;
  for (std::int64_t column = first; column < last; ++column) used.push_back(parts.group_of(0, column));
  std::ranges::sort(used);
  used.erase(std::ranges::unique(used).begin(), used.end());
  const Tensor index = uninitialized(DType::s32, {1, last - first});
  for (std::int64_t column = first; column < last; ++column) {
    const auto place = std::ranges::lower_bound(used, parts.group_of(0, column));
    index.as<std::int32_t>()[column - first] = static_cast<std::int32_t>(place - used.begin());
  }
  form.group_index = index;
  if (!used.empty()) form.group.columns = (last - first) / std::ssize(used);
  used.resize(group_count(last - first, form.group.columns));
  pick_groups(form, all_of(form.scales.shape[0]), used);
}

ConstTensor codes_in(const QuantizedParts& parts, std::int64_t first, std::int64_t last) {
  const ConstTensor& codes = parts.form().values;
  const int bits = description_of(parts.form().format).bits;
  const Shape shape = {codes.shape[0], ceil_div(last - first, 8 / bits)};
  if (first * bits % 8 == 0) {
    return contiguous(
        ConstTensor({codes.as<char>() + first * bits / 8, codes.dtype, shape, codes.strides}, codes.owner));
  }
  const Tensor shifted = zeros(codes.dtype, shape);
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    for (std::int64_t column = first; column < last; ++column) {
      store_bits(shifted.as<char>() + row * shape[1], bits, column - first, parts.code_bits(row, column));
    }
  }
  return shifted;
}

std::string_view bytes_if_any(const std::optional<ConstTensor>& part) {
  return part ? std::string_view(part->as<char>(), byte_size(part->dtype, part->size())) : std::string_view();
}

auto columns_described(const Matrix& matrix) {
  const QuantizedForm& form = QuantizedParts(matrix).form();
  return std::tuple(matrix.columns(), form.format, form.group.columns, form.scales.dtype, form.divides, form.batch,
                    bytes_if_any(form.group_index), bytes_if_any(form.matrix_scales));
}

/// Each row of a matrix comes from source_of(row, half of its rows).
Matrix with_halves_moved(const Matrix& quantized, std::int64_t (*source_of)(std::int64_t, std::int64_t)) {
  QuantizedForm form = QuantizedParts(quantized).form();
  const std::int64_t rows = quantized.rows();
  const std::int64_t height = rows / form.batch.value_or(1);
  if (height % 2 != 0) refuse("A matrix of {} rows has no halves to interleave. Give an even number.", height);
  const auto source = [&](std::int64_t row) { return source_of(row % height, height / 2); };
  if (form.group.rows != Group::kAll) {
    const std::int64_t groups = group_count(height, form.group.rows);
    Indices down(rows);
    for (std::int64_t row = 0; row < rows; ++row) down[row] = row / height * groups + source(row) / form.group.rows;
    pick_groups(form, down, all_of(form.scales.shape[1]));
    form.group.rows = 1;
  }
  const std::int64_t width = form.values.shape[1];
  const Tensor codes = uninitialized(form.values.dtype, form.values.shape);
#pragma omp parallel for num_threads(team_if(codes.size() > kParallelWork))
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t from = row - row % height + source(row);
    std::copy_n(form.values.as<char>() + from * width, width, codes.as<char>() + row * width);
  }
  form.values = codes;
  return {rows, quantized.columns(), std::move(form)};
}

}  // namespace

Matrix rows_of(const Matrix& quantized, std::int64_t first, std::int64_t last) {
  QuantizedForm form = form_to_cut(quantized, "rows", first, last, quantized.rows());
  const std::int64_t side = form.group.rows;
  form.group.rows = side_after_cut(side, first);
  pick_groups(form, groups_under(first, last, form.group.rows, side), all_of(form.scales.shape[1]));
  form.values.data = form.values.as<char>() + first * form.values.shape[1];
  form.values.shape[0] = last - first;
  return {last - first, quantized.columns(), std::move(form)};
}

Matrix columns_of(const Matrix& quantized, std::int64_t first, std::int64_t last) {
  QuantizedForm form = form_to_cut(quantized, "columns", first, last, quantized.columns());
  const QuantizedParts parts(quantized);
  const std::int64_t side = form.group.columns;
  if (form.group_index) {
    cut_indexed_groups(parts, first, last, form);
  } else {
    form.group.columns = side_after_cut(side, first);
    pick_groups(form, all_of(form.scales.shape[0]), groups_under(first, last, form.group.columns, side));
  }
  if (form.group.columns != side && description_of(form.format).scale_dtype) {
    refuse(
        "A cut of {} columns at column {} splits a group, and those of {} are always {} wide. Cut at a multiple of {}.",
        quantized.columns(), first, name(form.format), side, side);
  }
  form.values = codes_in(parts, first, last);
  return {quantized.rows(), last - first, std::move(form)};
}

bool can_join_rows(const Matrix& upper, const Matrix& lower) {
  return columns_described(upper) == columns_described(lower) && !QuantizedParts(upper).form().batch;
}

Matrix joined_rows(std::span<const Matrix> quantized) {
  if (quantized.empty()) refuse("There is no matrix to join. Give one or more.");
  QuantizedForm whole = QuantizedParts(quantized[0]).form();
  std::int64_t rows = 0;
  bool has_zero_points = false;
  for (const Matrix& one : quantized) {
    if (!can_join_rows(quantized[0], one)) {
      refuse("Matrix {} differs from the first in its columns or its quantisation. Keep them apart.",
             &one - quantized.data());
    }
    const QuantizedForm& form = QuantizedParts(one).form();
    whole.group.rows = std::gcd(whole.group.rows, std::gcd(form.group.rows, rows));  // kAll is 0, so it yields
    has_zero_points |= form.zero_points.has_value();
    rows += one.rows();
  }

  const Shape table = {group_count(rows, whole.group.rows), whole.scales.shape[1]};
  const Tensor codes = uninitialized(whole.values.dtype, {rows, whole.values.shape[1]});
  const Tensor scales = zeros(whole.scales.dtype, table);
  const Tensor zero_points = zeros(DType::s8, table);
  const auto place = [](const ConstTensor& part, const Tensor& into, std::int64_t top) {
    constexpr std::size_t kPiece = 1 << 20;
    const std::string_view bytes = bytes_if_any(part);
    char* const start = into.as<char>() + byte_size(into.dtype, top * into.shape[1]);
#pragma omp parallel for num_threads(team_if(bytes.size() > kPiece))
    for (std::size_t at = 0; at < bytes.size(); at += kPiece) bytes.copy(start + at, kPiece, at);
  };
  std::int64_t top = 0;
  for (const Matrix& one : quantized) {
    QuantizedForm form = QuantizedParts(one).form();
    pick_groups(form, groups_under(0, one.rows(), whole.group.rows, form.group.rows), all_of(table[1]));
    const std::int64_t first_group = top / std::max<std::int64_t>(whole.group.rows, 1);
    place(form.values, codes, top);
    if (one.rows() > 0) place(form.scales, scales, first_group);
    if (one.rows() > 0 && form.zero_points) place(*form.zero_points, zero_points, first_group);
    top += one.rows();
  }
  whole.values = codes;
  whole.scales = scales;
  if (has_zero_points) whole.zero_points = zero_points;
  return {rows, quantized[0].columns(), std::move(whole)};
}

Matrix interleaved_halves(const Matrix& quantized) {
  return with_halves_moved(quantized, [](std::int64_t row, std::int64_t half) { return row / 2 + row % 2 * half; });
}

Matrix separated_halves(const Matrix& quantized) {
  return with_halves_moved(quantized, [](std::int64_t row, std::int64_t half) { return row % half * 2 + row / half; });
}

}  // namespace sievemm
