#include "core/element.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/fail.hpp"

namespace sievemm {
namespace {

constexpr int kDoubleFractionBits = 52;
constexpr int kDoubleBias = 1023;

/// For exponents of normal doubles, which covers every type narrower than f64.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + kDoubleBias) << kDoubleFractionBits);
}

/// The bits of the largest finite value. In an IEEE type, Inf comes next.
std::uint64_t largest_finite(const ElementFormat& format) {
  const std::uint64_t all_ones = format.sign_bit() - 1;
  switch (format.encoding) {
    case Encoding::ieee: return all_ones - (std::uint64_t{1} << format.fraction_bits);
    case Encoding::float_with_nan: return all_ones - 1;
    default: return all_ones;
  }
}

double decode_float(const ElementFormat& format, std::uint64_t bits) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (format.encoding == Encoding::float_unsigned_zero && bits == format.sign_bit()) return kNan;
  const double sign = (bits & format.sign_bit()) != 0 ? -1.0 : 1.0;
  const std::uint64_t magnitude = bits & (format.sign_bit() - 1);
  if (const std::uint64_t largest = largest_finite(format); magnitude > largest) {
    const bool infinite = format.encoding == Encoding::ieee && magnitude == largest + 1;
    return infinite ? sign * std::numeric_limits<double>::infinity() : kNan;
  }
  // A subnormal has the scale of exponent 1, without the leading bit.
  const int exponent = std::max(1, static_cast<int>(magnitude >> format.fraction_bits));
  const std::uint64_t significand = magnitude - (static_cast<std::uint64_t>(exponent - 1) << format.fraction_bits);
  return sign * static_cast<double>(significand) * power_of_two(exponent - format.exponent_bias - format.fraction_bits);
}

std::optional<std::uint64_t> encode_float(const ElementFormat& format, double value) {
  if (std::isnan(value)) {
    if (format.encoding == Encoding::float_finite) return std::nullopt;
    return format.encoding == Encoding::float_unsigned_zero ? format.sign_bit() : format.sign_bit() - 1;
  }
  const std::uint64_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isinf(value)) {
    if (format.encoding != Encoding::ieee) return std::nullopt;
    return sign | (largest_finite(format) + 1);
  }
  const double absolute = std::abs(value);
  const int own_exponent = static_cast<int>(std::bit_cast<std::uint64_t>(absolute) >> kDoubleFractionBits);
  const int exponent = std::max(1, own_exponent - kDoubleBias + format.exponent_bias);
  // Counting in units of the last place lets a significand that rounds up carry into the exponent.
  const double units = std::nearbyint(absolute * power_of_two(format.fraction_bits + format.exponent_bias - exponent));
  const std::uint64_t magnitude =
      static_cast<std::uint64_t>(units) + (static_cast<std::uint64_t>(exponent - 1) << format.fraction_bits);
  if (magnitude > largest_finite(format)) return std::nullopt;
  return magnitude == 0 && format.encoding == Encoding::float_unsigned_zero ? 0 : sign | magnitude;
}

std::optional<std::uint64_t> encode_integer(const ElementFormat& format, double value) {
  const bool is_signed = format.encoding == Encoding::signed_integer;
  const double limit = power_of_two(is_signed ? format.bits - 1 : format.bits);
  const double rounded = std::nearbyint(value);
  if (std::isnan(rounded) || rounded < (is_signed ? -limit : 0.0) || rounded >= limit) return std::nullopt;
  if (!is_signed) return static_cast<std::uint64_t>(rounded);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(rounded)) & format.nonzero_bits();
}

/// Not by way of a double, which rounds past 2^53.
std::optional<std::uint64_t> recode_integer(const ElementFormat& from, const ElementFormat& to, std::uint64_t bits) {
  const bool is_negative = from.encoding == Encoding::signed_integer && (bits & from.sign_bit()) != 0;
  const bool to_signed = to.encoding == Encoding::signed_integer;
  const std::uint64_t wide = is_negative ? bits | ~from.nonzero_bits() : bits;
  const std::uint64_t largest = to.nonzero_bits() >> (to_signed ? 1 : 0);
  if (is_negative ? !to_signed || ~wide > largest : wide > largest) return std::nullopt;
  return wide & to.nonzero_bits();
}

const ElementFormat& numeric_format(DType dtype) {
  const ElementFormat& format = element_format(dtype);
  if (format.encoding == Encoding::opaque) {
    refuse("{} elements can be stored and copied, but not read as real numbers. Use a real type.", name(dtype));
  }
  return format;
}

}  // namespace

double decode(DType dtype, std::uint64_t bits) {
  if (dtype == DType::f64) return std::bit_cast<double>(bits);
  const ElementFormat& format = numeric_format(dtype);
  if (format.is_float()) return decode_float(format, bits);
  if (format.encoding == Encoding::unsigned_integer) return static_cast<double>(bits);
  return static_cast<double>(static_cast<std::int64_t>((bits ^ format.sign_bit()) - format.sign_bit()));
}

std::optional<std::uint64_t> encode(DType dtype, double value) {
  if (dtype == DType::f64) return std::bit_cast<std::uint64_t>(value);
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  const ElementFormat& format = numeric_format(dtype);
  return format.is_float() ? encode_float(format, value) : encode_integer(format, value);
}

std::optional<std::uint64_t> recode(DType from, DType to, std::uint64_t bits) {
  const ElementFormat& format = element_format(to);
  if (!format.is_integer() || to == DType::boolean) return encode(to, decode(from, bits));
  if (element_format(from).is_integer()) return recode_integer(element_format(from), format, bits);
  const double value = decode(from, bits);
  return value == std::trunc(value) ? encode_integer(format, value) : std::nullopt;
}

void refuse_to_recode(DType from, DType to, std::uint64_t bits, std::string_view place) {
  const double value = decode(from, bits);
  if (encode(to, value)) {
    refuse(
        "The value {} at [{}] is no integer, so {} would change it. Choose a float type, or quantise the values and "
        "give "
        "their scale.",
        value, place, name(to));
  }
  refuse("The value {} at [{}] does not fit {}. Choose a wider type, or scale the values.", value, place, name(to));
}

}  // namespace sievemm
