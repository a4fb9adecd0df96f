#include "sparsity/quantized/formats.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"

namespace sievemm {
namespace {

constexpr std::array kNamedGroups = std::to_array<std::pair<std::string_view, Group>>(
    {{"row", Group::row()}, {"matrix", Group::matrix()}, {"block", Group::block()}});

}  // namespace

const FormatDescription& description_of(WeightFormat format) {
  const auto index = static_cast<std::size_t>(format);
  if (index >= kWeightFormats.size()) refuse("{} is not a WeightFormat. Use one of its names.", index);
  return kWeightFormats[index];
}

std::string_view name(WeightFormat format) { return description_of(format).name; }

WeightFormat parse_weight_format(std::string_view text) {
  std::string names;
  for (const FormatDescription& one : kWeightFormats) {
    if (lower_case(trim(text)) == one.name) return static_cast<WeightFormat>(&one - kWeightFormats.data());
    names.append(names.empty() ? "" : ", ").append(one.name);
  }
  refuse("'{}' is not a weight format. Choose one of {}.", text, names);
}

std::string name(Group group) {
  for (const auto& [word, named] : kNamedGroups) {
    if (group == named) return std::string(word);
  }
  return group.rows == 1 ? std::to_string(group.columns) : fmt::format("{}x{}", group.rows, group.columns);
}

Group parse_group(std::string_view text) {
  for (const auto& [word, named] : kNamedGroups) {
    if (lower_case(trim(text)) == word) return named;
  }
  if (const auto columns = parse_number<std::int64_t>(trim(text)); columns > 0) return Group::of(*columns);
  refuse("'{}' is not a group. Give a count of weights, such as 128, or row, matrix or block.", text);
}

const std::array<double, 256>& code_values(WeightFormat format) {
  static const auto tables = [] {
    std::array<std::array<double, 256>, kWeightFormats.size()> all{};
    for (std::size_t i = 0; i < all.size(); ++i) {
      const FormatDescription& one = kWeightFormats[i];
      for (int code = 0; code < 1 << one.bits; ++code) {
        const bool is_int4 = one.is_integer() && one.bits == 4;
        all[i][code] = is_int4 ? code - kInt4Offset : decode(one.float_codes.value_or(DType::s8), code);
      }
    }
    return all;
  }();
  return tables.at(static_cast<std::size_t>(format));
}

void require_scale_dtype(DType dtype) {
  constexpr std::array kScaleTypes = {DType::f16, DType::bf16, DType::f32, DType::e4m3, DType::e8m0};
  if (std::ranges::count(kScaleTypes, dtype) == 0) {
    refuse("The scales are {}, but they must be f16, bf16, f32, e4m3 or e8m0.", name(dtype));
  }
}

double decode_scale(DType dtype, std::uint64_t bits) {
  if (dtype != DType::e8m0) return decode(dtype, bits);
  return bits == 0xff ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1.0, static_cast<int>(bits) - kE8m0Bias);
}

}  // namespace sievemm
