// The rules of a QuantizedForm, and stacks of them.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/allocation.hpp"
#include "core/fail.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/quantized/parts.hpp"
#include "sparsity/rows.hpp"

namespace sievemm {
namespace {

constexpr std::int64_t kMaxGroupSide = std::int64_t{1} << 32;

/// A model has billions of scales, so this looks only at their bits.
bool are_finite(const TensorView& scales) {
  const ElementFormat& format = element_format(scales.dtype);
  const std::uint64_t fraction = format.encoding == Encoding::ieee ? (1U << format.fraction_bits) - 1 : 0;
  const std::uint64_t top = scales.dtype == DType::e8m0 ? 0xff : (format.sign_bit() - 1) & ~fraction;
  return with_elements(scales.dtype, [&]<class Words>(Words) {
    const auto mask = static_cast<typename Words::Word>(top);
    typename Words::Word most = 0;
    for (std::int64_t i = 0, count = scales.size(); i < count; ++i) {
      most = std::max<typename Words::Word>(most, Words::load(scales.data, i) & mask);
    }
    return most != mask;
  });
}

void require_finite(const TensorView& scales, std::string_view what, bool may_be_zero) {
  if (may_be_zero && are_finite(scales)) return;
  for (std::int64_t i = 0, count = scales.size(); i < count; ++i) {
    const double value = decode_scale(scales.dtype, load_bits(scales.data, bit_width(scales.dtype), i));
    if (std::isfinite(value) && (may_be_zero || value != 0)) continue;
    refuse("{} number {} is {}, but it must be finite{}. Quantise the weights again.", what, i, value,
           may_be_zero ? "" : " and not 0");
  }
}

void check_scales(const QuantizedForm& form, const Shape& shape, std::int64_t matrices) {
  const FormatDescription& format = description_of(form.format);
  if (format.scale_dtype && form.group != format.usual_group) {
    refuse("The group is {}, but in {} it is always {}.", name(form.group), format.name, name(format.usual_group));
  }
  require_scale_dtype(form.scales.dtype);
  require_part(form.scales, "The scales, one for each group,", format.scale_dtype.value_or(form.scales.dtype), shape);
  require_finite(form.scales, "Scale", true);
  if (form.zero_points && !format.is_integer()) refuse("{} has no zero points. Only int4 and int8 do.", format.name);
  if (form.zero_points) require_part(*form.zero_points, "The zero points, one for each group,", DType::s8, shape);
  if (!form.matrix_scales) return;
  require_part(*form.matrix_scales, "The matrix's scale", DType::f32, {matrices});
  require_finite(*form.matrix_scales, "The scale of matrix", !form.divides);
}

void check_group_index(const TensorView& index, const Shape& shape, std::int64_t groups) {
  require_part(index, "The index of groups", DType::s32, shape);
  for (std::int64_t i = 0, count = index.size(); i < count; ++i) {
    const auto group = static_cast<std::int32_t>(load_bits(index.data, 32, i));
    if (group >= 0 && group < groups) continue;
    refuse("Column {} is in group {}, but the groups run from 0 to {}.", i % shape[1], group, groups - 1);
  }
}

/// Replaces each tensor with change(a function that picks it from a form). Every one has a stack's matrices along its
/// first side.
template <class Change>
QuantizedForm with_each_part(QuantizedForm form, const Change& change) {
  form.values = change([](const QuantizedForm& of) { return of.values; });
  form.scales = change([](const QuantizedForm& of) { return of.scales; });
  for (const auto member : {&QuantizedForm::zero_points, &QuantizedForm::group_index, &QuantizedForm::matrix_scales}) {
    if (form.*member) form.*member = change([member](const QuantizedForm& of) { return *(of.*member); });
  }
  return form;
}

auto kind_of(const Matrix& matrix) {
  const QuantizedForm& form = QuantizedParts(matrix).form();
  return std::tuple(matrix.rows(), matrix.columns(), form.format, form.group, form.dtype, form.scales.dtype,
                    form.divides, form.zero_points.has_value(), form.group_index.has_value(),
                    form.matrix_scales.has_value());
}

}  // namespace

Matrix::Matrix(std::int64_t rows, std::int64_t columns, QuantizedForm form) : rows_(rows), columns_(columns) {
  element_count({rows, columns});
  const FormatDescription& format = description_of(form.format);
  if (form.dtype != DType::f16 && form.dtype != DType::bf16 && form.dtype != DType::f32) {
    refuse("Quantised weights multiply an X of f16, bf16 or f32, not {}. Choose one of those.", name(form.dtype));
  }
  const std::int64_t matrices = form.batch.value_or(1);
  if (matrices < 1 || rows % matrices != 0 || (rows == 0 && form.batch)) {
    refuse("{} rows are no stack of {} matrices. Each must have the same number of rows, and at least one.", rows,
           matrices);
  }
  if (const auto [low, high] = std::minmax(form.group.rows, form.group.columns); low < 0 || high > kMaxGroupSide) {
    refuse("The group is {}, but its sides must be from 1 to 2^32, or 0 for all.", name(form.group));
  }
  require_part(form.values, "The codes", format.stored_dtype(), {rows, ceil_div(columns, 8 / format.bits)});
  const std::int64_t across = group_count(columns, form.group.columns);
  check_scales(form, {matrices * group_count(rows / matrices, form.group.rows), across}, matrices);
  if (form.group_index) check_group_index(*form.group_index, {matrices, columns}, across);
  form_ = std::move(form);
}

std::vector<Matrix> unstacked(const Matrix& matrix) {
  const auto* stack = std::get_if<QuantizedForm>(&matrix.form());
  if (stack == nullptr || !stack->batch) return {matrix};
  std::vector<Matrix> matrices;
  for (std::int64_t i = 0; i < *stack->batch; ++i) {
    QuantizedForm one = with_each_part(*stack, [&](const auto& part_of) {
      const ConstTensor whole = part_of(*stack);
      Shape shape = whole.shape;
      shape[0] /= *stack->batch;
      return ConstTensor({whole.as<char>() + i * byte_size(whole.dtype, element_count(shape)), whole.dtype, shape},
                         whole.owner);
    });
    one.batch.reset();
    matrices.emplace_back(matrix.rows() / *stack->batch, matrix.columns(), std::move(one));
  }
  return matrices;
}

Matrix stacked(std::span<const Matrix> quantized) {
  if (quantized.empty()) refuse("The stack has no matrix. Give it one or more.");
  const Matrix& first = quantized.front();
  for (const Matrix& one : quantized) {
    require_unstacked(one);
    if (kind_of(one) == kind_of(first)) continue;
    refuse("Matrix {} differs from the first in its shape or its quantisation. Keep them apart.", &one - &first);
  }
  QuantizedForm stack = with_each_part(std::get<QuantizedForm>(first.form()), [&](const auto& part_of) {
    const ConstTensor one = part_of(std::get<QuantizedForm>(first.form()));
    Shape shape = one.shape;
    shape[0] *= std::ssize(quantized);
    const Tensor whole = uninitialized(one.dtype, shape);
    char* next = whole.as<char>();
    for (const Matrix& matrix : quantized) {
      const ConstTensor part = part_of(std::get<QuantizedForm>(matrix.form()));
      next = std::copy_n(part.as<char>(), byte_size(part.dtype, part.size()), next);
    }
    return ConstTensor(whole);
  });
  stack.batch = std::ssize(quantized);
  return {first.rows() * *stack.batch, first.columns(), std::move(stack)};
}

}  // namespace sievemm
