#include "sievemm/dtype.hpp"

#include <array>
#include <string>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace sievemm {
namespace {

struct TypeEntry {
  DType dtype;
  std::string_view name;
  std::string_view framework_name;
  ElementFormat format;
};

constexpr std::array kTypes = {
    TypeEntry{DType::f16, "f16", "float16", {16, Encoding::ieee, 10, 15}},
    TypeEntry{DType::bf16, "bf16", "bfloat16", {16, Encoding::ieee, 7, 127}},
    TypeEntry{DType::f32, "f32", "float32", {32, Encoding::ieee, 23, 127}},
    TypeEntry{DType::f64, "f64", "float64", {64, Encoding::ieee, 52, 1023}},
    TypeEntry{DType::e4m3, "e4m3", "float8_e4m3fn", {8, Encoding::float_with_nan, 3, 7}},
    TypeEntry{DType::e5m2, "e5m2", "float8_e5m2", {8, Encoding::ieee, 2, 15}},
    TypeEntry{DType::e4m3fnuz, "e4m3fnuz", "float8_e4m3fnuz", {8, Encoding::float_unsigned_zero, 3, 8}},
    TypeEntry{DType::e5m2fnuz, "e5m2fnuz", "float8_e5m2fnuz", {8, Encoding::float_unsigned_zero, 2, 16}},
    TypeEntry{DType::e2m1, "e2m1", "float4_e2m1fn", {4, Encoding::float_finite, 1, 1}},
    TypeEntry{DType::e2m3, "e2m3", "float6_e2m3fn", {6, Encoding::float_finite, 3, 1}},
    TypeEntry{DType::e3m2, "e3m2", "float6_e3m2fn", {6, Encoding::float_finite, 2, 3}},
    TypeEntry{DType::s8, "s8", "int8", {8, Encoding::signed_integer}},
    TypeEntry{DType::s16, "s16", "int16", {16, Encoding::signed_integer}},
    TypeEntry{DType::s32, "s32", "int32", {32, Encoding::signed_integer}},
    TypeEntry{DType::s64, "s64", "int64", {64, Encoding::signed_integer}},
    TypeEntry{DType::u8, "u8", "uint8", {8, Encoding::unsigned_integer}},
    TypeEntry{DType::u16, "u16", "uint16", {16, Encoding::unsigned_integer}},
    TypeEntry{DType::u32, "u32", "uint32", {32, Encoding::unsigned_integer}},
    TypeEntry{DType::u64, "u64", "uint64", {64, Encoding::unsigned_integer}},
    TypeEntry{DType::boolean, "bool", "boolean", {8, Encoding::unsigned_integer}},
    TypeEntry{DType::e8m0, "e8m0", "float8_e8m0fnu", {8, Encoding::opaque}},
    TypeEntry{DType::c64, "c64", "complex64", {64, Encoding::opaque}},
};

const TypeEntry& entry(DType dtype) { return kTypes.at(static_cast<std::size_t>(dtype)); }

}  // namespace

std::string_view name(DType dtype) { return entry(dtype).name; }

DType parse_dtype(std::string_view text) {
  const std::string wanted = lower_case(text);
  std::string known;
  for (const TypeEntry& type : kTypes) {
    if (wanted == type.name || wanted == type.framework_name) return type.dtype;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", type.name);
  }
  refuse("'{}' is not an element type. Choose one of {}.", text, known);
}

const ElementFormat& element_format(DType dtype) { return entry(dtype).format; }

int bit_width(DType dtype) { return element_format(dtype).bits; }

std::int64_t byte_size(DType dtype, std::int64_t count) { return ceil_div(count * bit_width(dtype), 8); }

}  // namespace sievemm
