// Quantised matrices with every code, whose products with small integers are exact in f32.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "sievemm/layout.hpp"
#include "sparsity/quantized/parts.hpp"
#include "support/fills.hpp"

namespace sievemm::testing {

struct QuantizedCase {
  WeightFormat format = WeightFormat::int4;
  Group group = Group::of(32);
  DType scales = DType::f16;
  bool zero_points = false;
  bool shuffled = false;  ///< with an index of groups, which leaves them of unequal sizes
  bool permuted = false;  ///< with one that leaves each its size, as GPTQ's does
};

/// Each format, kind of group and type of scale.
inline std::vector<QuantizedCase> quantized_cases() {
  using enum WeightFormat;
  return {{int4},
          {int4, Group::of(128), DType::bf16, true},
          {int4, Group::of(32), DType::f32, true, true},
          {int4, Group::of(20), DType::f16, false, true},
          {int4, Group::of(128), DType::f16, true, false, true},
          {int4, Group::of(256), DType::e4m3},
          {int4, Group::matrix()},
          {int4, Group::row(), DType::bf16, true},
          {int8, Group::row(), DType::f32},
          {int8, Group::of(64), DType::f16, true},
          {int8, Group::of(16), DType::f32, true, false, true},
          {int8, Group::row(), DType::f16, true},
          {e4m3, Group::row(), DType::bf16},
          {e4m3, Group::block(), DType::f32},
          {e4m3, Group{48, 12}, DType::e8m0},
          {mxfp4, Group::of(32), DType::e8m0},
          {nvfp4, Group::of(16), DType::e4m3}};
}

inline Tensor tensor_of_bits(DType dtype, const Shape& shape, const std::function<std::uint64_t(std::int64_t)>& bits) {
  Tensor tensor = zeros(dtype, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) store_bits(tensor.data, bit_width(dtype), i, bits(i));
  return tensor;
}

inline Tensor filled(DType dtype, const Shape& shape, std::uint64_t bits) {
  return tensor_of_bits(dtype, shape, [bits](std::int64_t) { return bits; });
}

inline QuantizedForm random_form(const QuantizedCase& test, std::int64_t rows, std::int64_t columns) {
  const FormatDescription& format = description_of(test.format);
  const Tensor codes = zeros(format.stored_dtype(), {rows, ceil_div(columns, 8 / format.bits)});
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    const std::uint64_t bits = scramble(i) % (1 << format.bits);
    const std::uint64_t code = test.format == WeightFormat::e4m3 ? bits % 64 + 0x20 + (bits & 0x80) : bits;
    store_bits(codes.as<char>() + i / columns * codes.shape[1], format.bits, i % columns, code);
  }
  const Shape groups{group_count(rows, test.group.rows), group_count(columns, test.group.columns)};
  const auto scale = [&](std::int64_t i) -> std::uint64_t {
    const int exponent = static_cast<int>(scramble(~i) % 3) - 1;
    return test.scales == DType::e8m0 ? kE8m0Bias + exponent : encode(test.scales, std::ldexp(1.0, exponent)).value();
  };
  QuantizedForm form{test.format, test.group, DType::f32, codes, tensor_of_bits(test.scales, groups, scale)};
  if (test.zero_points) {
    form.zero_points =
        tensor_of_bits(DType::s8, groups, [](std::int64_t i) { return (scramble(7 * i) % 16 - 8) & 0xff; });
  }
  if (test.shuffled) {
    form.group_index =
        tensor_of_bits(DType::s32, {1, columns}, [&](std::int64_t i) { return scramble(i) % groups[1]; });
  }
  if (test.permuted) {
    std::vector<std::int64_t> places(columns);
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, {}, scramble);
    form.group_index =
        tensor_of_bits(DType::s32, {1, columns}, [&](std::int64_t i) { return places[i] / test.group.columns; });
  }
  if (format.has_matrix_scale) form.matrix_scales = filled(DType::f32, {1}, encode(DType::f32, 4).value());
  return form;
}

inline Matrix random_quantized(const QuantizedCase& test, std::int64_t rows, std::int64_t columns) {
  return {rows, columns, random_form(test, rows, columns)};
}

/// Codes as near to `codes` as the format has, less their zero points, with the scales 1, 2 and 4. So the weights are
/// whole numbers, with zeros where `codes` has them.
inline Matrix whole_quantized(const QuantizedCase& test, std::int64_t rows, std::int64_t columns, DType dtype,
                              const Fill& codes) {
  const FormatDescription& format = description_of(test.format);
  QuantizedForm form = random_form(test, rows, columns);
  form.dtype = dtype;
  form.matrix_scales = filled(DType::f32, {1}, encode(DType::f32, 2).value());
  const Matrix random(rows, columns, form);
  const QuantizedParts parts(random);
  const Tensor values = zeros(form.values.dtype, form.values.shape);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const int code = codes(row, column) + parts.zero_point(row, parts.group_of(row, column));
      std::uint64_t bits = format.bits == 4 ? std::clamp(code, -8, 7) + kInt4Offset : code & 0xff;
      if (format.float_codes) bits = encode(*format.float_codes, std::clamp(code, -6, 6)).value();
      store_bits(values.as<char>() + row * values.shape[1], format.bits, column, bits);
    }
  }
  form.values = values;
  return {rows, columns, form};
}

/// A matrix's real values, which must be whole numbers.
inline Fill fill_of(const Matrix& quantized) {
  return [real = dequantize(quantized)](std::int64_t row, std::int64_t column) {
    return static_cast<int>(real.as<float>()[row * real.shape[1] + column]);
  };
}

/// Those that a GPU has for the format.
inline std::vector<Layout> layouts_of(WeightFormat format) {
  if (description_of(format).bits == 4) return {Layout::dense, Layout::two_of_four};
  return {Layout::dense, Layout::two_of_four, Layout::bitmap};
}

/// Small integers with the zeros that suit a layout.
inline Fill codes_for(Layout layout) {
  return layout == Layout::two_of_four ? two_of_four() : random_integers(layout == Layout::dense ? 0.9 : 0.45, 1);
}

inline std::string label_of(const QuantizedCase& test) {
  return fmt::format("{}_{}_{}{}{}{}", name(test.format), name(test.group), name(test.scales),
                     test.zero_points ? "_zero_points" : "", test.shuffled ? "_shuffled" : "",
                     test.permuted ? "_permuted" : "");
}

inline std::vector<double> doubles_of(const TensorView& tensor) {
  const Tensor wide = convert(tensor, DType::f64);
  return {wide.as<double>(), wide.as<double>() + wide.size()};
}

}  // namespace sievemm::testing
