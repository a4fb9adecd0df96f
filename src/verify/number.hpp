// How the verifier reads and rounds numbers, on the host and on the GPU alike. It is all plain arithmetic, so a fault
// in a product kernel's conversions can't repeat itself here.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>    // NOLINT(modernize-deprecated-headers): NVRTC has these functions in the global namespace only
#include <string.h>  // NOLINT(modernize-deprecated-headers)
#endif

namespace sievemm::verifier {

using Index = long long;

enum class Format : unsigned char { f16, bf16, f32 };

inline double from_f32_bits(unsigned bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

inline double from_f16_bits(unsigned bits) {
  const unsigned sign = (bits & 0x8000U) << 16;
  const unsigned magnitude = bits & 0x7fffU;
  if (magnitude < 0x400U) return (sign != 0 ? -0x1p-24 : 0x1p-24) * magnitude;
  const unsigned exponent_shift = magnitude < 0x7c00U ? 127 - 15 : 255 - 31;
  return from_f32_bits(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

inline double infinity() { return from_f32_bits(0x7f800000U); }
inline bool is_nan(double value) { return value != value; }
inline bool is_finite(double value) { return fabs(value) < infinity(); }
/// False for NaN and Inf, which leave the other outputs' sums exact.
inline bool has_fraction(double value) { return fabs(value - rint(value)) > 0; }

/// Byte by byte, since files promise no alignment.
inline double load(const void* array, Format format, Index index) {
  const auto* bytes = static_cast<const unsigned char*>(array) + index * (format == Format::f32 ? 4 : 2);
  const unsigned low = bytes[0] | unsigned{bytes[1]} << 8;
  if (format == Format::f16) return from_f16_bits(low);
  if (format == Format::bf16) return from_f32_bits(low << 16);
  return from_f32_bits(low | unsigned{bytes[2]} << 16 | unsigned{bytes[3]} << 24);
}

/// A tensor as the rows of its last dimension. A table of offsets serves any rank and any strides.
struct Rows {
  const void* data;
  const Index* offsets;
  Index column_stride;
  Format format;

  double at(Index row, Index column) const { return load(data, format, offsets[row] + column * column_stride); }
};

/// The distance between the format's numbers around a finite value.
inline double spacing(Format format, double value) {
  const double smallest_normal = format == Format::f16 ? 0x1p-14 : 0x1p-126;
  int fraction_bits = 23;
  if (format != Format::f32) fraction_bits = format == Format::f16 ? 10 : 7;
  return ldexp(1.0, ilogb(fmax(fabs(value), smallest_normal)) - fraction_bits);
}

/// The least magnitude that rounds to Inf.
inline double overflow_threshold(Format format) {
  const double top_binade = format == Format::f16 ? 0x1p15 : 0x1p127;
  return 2 * top_binade - spacing(format, top_binade) / 2;
}

/// Rounds a finite value once, to nearest even.
inline double round_to(Format format, double value) {
  if (fabs(value) >= overflow_threshold(format)) return value * infinity();
  const double step = spacing(format, value);
  return rint(value / step) * step;
}

}  // namespace sievemm::verifier
