#include "cpu/quantized/code_panels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "sievemm/statistics.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::cpu_backend {
namespace {

constexpr std::int64_t kMinPanelsForThreads = 8;

/// With room for the kernels' loads past its end.
Tensor padded_zeros(DType dtype, std::int64_t count) { return zeros(dtype, {count + kValuePadding}); }

void lay_out_columns(const QuantizedParts& parts, CodePanels& w) {
  const std::int64_t columns = w.rows > 0 ? w.columns : 0;
  std::vector<std::int64_t> sizes(w.rows > 0 ? parts.groups_across() : 0);
  for (std::int64_t column = 0; column < columns; ++column) ++sizes[parts.group_of(0, column)];
  w.first_steps = {0};
  for (const std::int64_t size : sizes) w.first_steps.push_back(w.first_steps.back() + ceil_div(size, kStepColumns));
  w.order.assign(w.padded_columns(), CodePanels::kPadding);
  std::ranges::fill(sizes, 0);
  bool is_in_order = true;
  for (std::int64_t column = 0; column < columns; ++column) {
    const std::int64_t group = parts.group_of(0, column);
    const std::int64_t place = w.first_steps[group] * kStepColumns + sizes[group]++;
    w.order[place] = static_cast<std::int32_t>(column);
    is_in_order = is_in_order && place == column;
  }
  if (is_in_order) w.order = {};
}

/// Calls visit(row, column, its code's index in the panels) for each weight. A thread takes whole panels.
template <class Visit>
void for_each_code(const CodePanels& w, const Visit& visit) {
  const bool is_nibble = description_of(w.form.format).bits == 4;
  const std::int64_t places = w.order.empty() ? w.columns : w.padded_columns();
#pragma omp parallel for num_threads(team_if(w.count() >= kMinPanelsForThreads))
  for (std::int64_t panel = 0; panel < w.count(); ++panel) {
    for (std::int64_t row = panel * kCodeRows; row < std::min((panel + 1) * kCodeRows, w.rows); ++row) {
      for (std::int64_t place = 0; place < places; ++place) {
        const std::int64_t column = w.order.empty() ? place : w.order[place];
        if (column == CodePanels::kPadding) continue;
        const std::int64_t across = place % kStepColumns;
        const std::int64_t in_step =
            is_nibble ? row % kCodeRows * kStepColumns + across : across * kCodeRows + row % kCodeRows;
        visit(row, column, (panel * w.padded_columns() + place - across) * kCodeRows + in_step);
      }
    }
  }
}

/// Calls visit(row, group, its index in the panels).
template <class Visit>
void for_each_scale(const CodePanels& w, const Visit& visit) {
  for (std::int64_t row = 0; row < w.rows; row += kCodeRows / w.scale_rows) {
    for (std::int64_t group = 0; group < w.groups(); ++group)
      visit(row, group, w.index_of(row / kCodeRows, group) + row % kCodeRows);
  }
}

void copy_element(const TensorView& from, std::int64_t index, const Tensor& to, std::int64_t to_index) {
  const int width = bit_width(from.dtype);
  store_bits(to.data, width, to_index, load_bits(from.data, width, index));
}

/// Codes are from 2^-9 to 2^9. The matrix's scale, or its inverse, must be an f32 too.
bool suits_f32(double scale) { return scale == 0 || (std::abs(scale) >= 0x1p-110 && std::abs(scale) <= 0x1p110); }

void copy_small_parts(QuantizedForm& form) {
  for (auto* part : {&form.group_index, &form.matrix_scales}) {
    if (*part) *part = convert(**part, (*part)->dtype);
  }
}

}  // namespace

std::int64_t CodePanels::count() const { return ceil_div(rows, kCodeRows); }
std::int64_t CodePanels::step_bytes() const { return std::int64_t{kCodeRows} * description_of(form.format).bits; }

const char* CodePanels::codes_at(std::int64_t panel, std::int64_t step) const {
  return form.values.as<char>() + (panel * first_steps.back() + step) * step_bytes();
}

std::int64_t CodePanels::bytes() const {
  std::int64_t sum = byte_size(DType::s32, std::ssize(order)) + byte_size(DType::s64, std::ssize(first_steps));
  for (const auto& part :
       {std::optional(form.values), std::optional(form.scales), form.zero_points, form.group_index}) {
    if (part) sum += byte_size(part->dtype, part->size());
  }
  return sum;
}

CodePanels pack_codes(const Matrix& matrix) {
  if (matrix.columns() > std::numeric_limits<std::int32_t>::max()) {
    refuse("W has {} columns, and quantised weights can have 2^31 - 1. Split it along k.", matrix.columns());
  }
  const QuantizedParts parts(matrix);
  const QuantizedForm& source = parts.form();
  CodePanels w{matrix.rows(), matrix.columns(), statistics(matrix).nonzeros, source};
  if (source.group.rows % kCodeRows == 0) w.scale_rows = 1;
  lay_out_columns(parts, w);
  copy_small_parts(w.form);

  const int bits = description_of(source.format).bits;
  const Tensor codes = padded_zeros(DType::u8, w.count() * w.first_steps.back() * w.step_bytes());
  for_each_code(w, [&](std::int64_t row, std::int64_t column, std::int64_t index) {
    store_bits(codes.data, bits, index, parts.code_bits(row, column));
  });
  w.form.values = codes;

  const Tensor scales = padded_zeros(source.scales.dtype, w.index_of(w.count(), 0));
  const Tensor zero_points = padded_zeros(DType::s8, source.zero_points ? w.index_of(w.count(), 0) : 0);
  w.suits_f32 = !source.matrix_scales || suits_f32(*w.form.matrix_scales->as<float>());
  for_each_scale(w, [&](std::int64_t row, std::int64_t group, std::int64_t index) {
    copy_element(source.scales, parts.index_of(row, group), scales, index);
    if (source.zero_points) copy_element(*source.zero_points, parts.index_of(row, group), zero_points, index);
    w.suits_f32 = w.suits_f32 && suits_f32(parts.scale(row, group));
  });
  w.form.scales = scales;
  if (source.zero_points) w.form.zero_points = zero_points;
  return w;
}

Matrix unpack_codes(const CodePanels& w) {
  const FormatDescription& format = description_of(w.form.format);
  const Tensor codes = zeros(format.stored_dtype(), {w.rows, ceil_div(w.columns, 8 / format.bits)});
  for_each_code(w, [&](std::int64_t row, std::int64_t column, std::int64_t index) {
    store_bits(codes.as<char>() + row * codes.shape[1], format.bits, column,
               load_bits(w.form.values.data, format.bits, index));
  });
  const Group group = w.form.group;
  const Shape shape{group_count(w.rows, group.rows), group_count(w.columns, group.columns)};
  const auto in_stored_order = [&](const TensorView& packed) {
    Tensor stored = zeros(packed.dtype, shape);
    for_each_scale(w, [&](std::int64_t row, std::int64_t across, std::int64_t index) {
      copy_element(packed, index, stored, (group.rows == Group::kAll ? 0 : row / group.rows) * shape[1] + across);
    });
    return stored;
  };
  QuantizedForm form = w.form;
  form.values = codes;
  form.scales = in_stored_order(form.scales);
  if (form.zero_points) form.zero_points = in_stored_order(*form.zero_points);
  return {w.rows, w.columns, std::move(form)};
}

CodePanels clone_codes(CodePanels w) {
  w.form.values = convert(w.form.values, w.form.values.dtype);
  w.form.scales = convert(w.form.scales, w.form.scales.dtype);
  if (w.form.zero_points) w.form.zero_points = convert(*w.form.zero_points, DType::s8);
  return w;
}

}  // namespace sievemm::cpu_backend
