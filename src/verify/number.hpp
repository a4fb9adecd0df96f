// How the verifier reads and rounds numbers, on the host and on the GPU alike. It is all plain arithmetic, so a fault
// in a product kernel's conversions can't repeat itself here.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>    // NOLINT(modernize-deprecated-headers): NVRTC has these functions in the global namespace only
#include <string.h>  // NOLINT(modernize-deprecated-headers)
#endif

namespace sievemm::verifier {

using Index = long long;

template <class To, class From>
To with_bits_of(From from) {
  To to = 0;
  memcpy(&to, &from, sizeof to);
  return to;
}

inline double infinity() { return with_bits_of<float>(0x7f800000U); }
inline double not_a_number() { return with_bits_of<float>(0x7fc00000U); }
inline bool is_nan(double value) { return value != value; }
inline bool is_finite(double value) { return fabs(value) < infinity(); }
inline bool same(double a, double b) { return a == b || (is_nan(a) && is_nan(b)); }

/// Keeps a NaN. On a CPU, fmin and fmax would be calls, and every element passes through here several times.
inline double confined(double value, double low, double high) {
  if (value < low) return low;
  return value > high ? high : value;
}

/// The largest power of two that is no larger than the value's magnitude.
inline double binade(double value) { return with_bits_of<double>(with_bits_of<Index>(value) & 0x7ffLL << 52); }

/// The largest power of two that divides the value. Everything divides 0.
inline double grain(double value) {
  const double size = fabs(value);
  if (size == 0) return infinity();
  const auto bits = with_bits_of<Index>(size);
  return size == binade(size) ? size : size - with_bits_of<double>(bits & (bits - 1));
}

/// A result rounds to nearest even. The others are mistakes that a diagnosis tries.
enum class Rounding : unsigned char { nearest_even, toward_zero, down, up, away_from_zero, nearest_away };

inline double to_integer(double value, Rounding rounding) {
  if (rounding == Rounding::nearest_even) return rint(value);
  if (rounding == Rounding::nearest_away) return round(value);
  const bool goes_up = rounding == Rounding::up || (rounding == Rounding::toward_zero && value < 0) ||
                       (rounding == Rounding::away_from_zero && value > 0);
  return goes_up ? ceil(value) : floor(value);
}

/// An element type of 32 bits or fewer.
struct Format {
  int bits;
  int fraction_bits;
  bool integer;
  bool has_infinity;
  bool has_negative_zero;  ///< in a float without one, its pattern is NaN
  Rounding rounding;
  double smallest_normal;  ///< 0 for an integer
  double largest;

  /// Byte by byte, since files promise no alignment.
  unsigned fetch(const void* array, Index index) const {
    const auto* bytes = static_cast<const unsigned char*>(array) + (index * bits >> 3);
    const int shift = static_cast<int>(index * bits & 7);
    unsigned word = bytes[0];
    if (shift + bits > 8) word |= unsigned{bytes[1]} << 8;
    if (bits > 16) word |= unsigned{bytes[2]} << 16 | unsigned{bytes[3]} << 24;
    return word >> shift & ~0U >> (32 - bits);
  }

  double decode(unsigned pattern) const {
    const unsigned sign = 1U << (bits - 1);
    if (integer) return static_cast<int>((pattern ^ sign) - sign);
    // With its fraction moved to f32's place, a pattern is off only by the difference of the exponents' biases.
    const unsigned moved = (pattern & ~sign) << (23 - fraction_bits);
    double size = with_bits_of<float>(moved) * (smallest_normal * 0x1p126);
    if (size > largest) size = has_infinity && moved << 9 == 0 ? infinity() : not_a_number();
    if (pattern == sign && !has_negative_zero) size = not_a_number();
    return (pattern & sign) != 0 ? -size : size;
  }

  double load(const void* array, Index index) const { return decode(fetch(array, index)); }

  /// The distance between the type's numbers around a finite value.
  double spacing(double value) const {
    return integer ? 1 : fmax(binade(value), smallest_normal) * 0x1p-23 * (1 << (23 - fraction_bits));
  }

  /// Integer and fp8 outputs stop at the ends of their range, and an integer takes 0 for NaN.
  double saturated(double value) const {
    if (integer) return is_nan(value) ? 0 : confined(value, -largest - 1, largest);
    return bits <= 8 ? confined(value, -largest, largest) : value;
  }

  /// What an output holds for `value`: saturated, then rounded once.
  double stored(double value) const {
    value = saturated(value);
    if (!is_finite(value)) return value;
    const double step = spacing(value);
    const double rounded = to_integer(value / step, rounding) * step;
    return !integer && fabs(rounded) > largest ? rounded * infinity() : rounded;
  }
};

/// A tensor as the rows of its last dimension. A table of offsets serves any rank and any strides.
struct Rows {
  const void* data;
  const Index* offsets;
  Index column_stride;
  Format format;

  unsigned fetch(Index line, Index place) const { return format.fetch(data, offsets[line] + place * column_stride); }
  double at(Index line, Index place) const { return format.decode(fetch(line, place)); }
};

}  // namespace sievemm::verifier
