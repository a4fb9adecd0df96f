// Single elements of any type, as their bits in the low end of a word.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "sievemm/dtype.hpp"

namespace sievemm {

enum class Encoding : std::uint8_t {
  ieee,                 ///< the top exponent holds Inf and NaN
  float_with_nan,       ///< no Inf; the largest magnitude is NaN
  float_unsigned_zero,  ///< no Inf; the pattern of -0 is NaN
  float_finite,         ///< neither Inf nor NaN
  signed_integer,
  unsigned_integer,
  opaque,  ///< stored and copied, never read as a number
};

struct ElementFormat {
  int bits = 0;
  Encoding encoding = Encoding::opaque;
  int fraction_bits = 0;
  int exponent_bias = 0;

  constexpr bool is_float() const { return encoding <= Encoding::float_finite; }
  constexpr bool is_integer() const {
    return encoding == Encoding::signed_integer || encoding == Encoding::unsigned_integer;
  }
  constexpr std::uint64_t sign_bit() const { return std::uint64_t{1} << (bits - 1); }

  /// An element is zero if none of these bits is set. This is the one definition of zero: +0, and -0 where it exists.
  constexpr std::uint64_t nonzero_bits() const {
    const bool has_negative_zero = is_float() && encoding != Encoding::float_unsigned_zero;
    return (sign_bit() - 1) | (has_negative_zero ? 0 : sign_bit());
  }
};

const ElementFormat& element_format(DType dtype);

inline bool is_zero(DType dtype, std::uint64_t bits) { return (bits & element_format(dtype).nonzero_bits()) == 0; }

/// Exact, but for integers past 2^53. Throws InputError for an opaque type.
double decode(DType dtype, std::uint64_t bits);

/// Rounds once, to nearest even. Empty if a finite value overflows, or the type lacks the Inf or NaN that it is given.
std::optional<std::uint64_t> encode(DType dtype, double value);

/// An element's bits in another type. Empty if it overflows, or if `to` is an integer type that would change it.
std::optional<std::uint64_t> recode(DType from, DType to, std::uint64_t bits);

/// Throws the InputError for an element that recode() does not take. `place` is its coordinates, such as "3, 7".
[[noreturn]] void refuse_to_recode(DType from, DType to, std::uint64_t bits, std::string_view place);

/// Element `index` of an array of `width`-bit elements, at any alignment.
inline std::uint64_t load_bits(const void* array, int width, std::int64_t index) {
  const auto* bytes = static_cast<const std::uint8_t*>(array) + (index * width >> 3);
  const auto load = [bytes](auto word) -> std::uint64_t {
    std::memcpy(&word, bytes, sizeof word);
    return word;
  };
  switch (width) {
    case 8: return *bytes;
    case 16: return load(std::uint16_t{});
    case 32: return load(std::uint32_t{});
    case 64: return load(std::uint64_t{});
    default: {
      const int shift = static_cast<int>(index * width & 7);
      return (shift + width > 8 ? load(std::uint16_t{}) : *bytes) >> shift & ((1U << width) - 1);
    }
  }
}

/// Elements narrower than a byte share it with their neighbours, so two threads must not store side by side.
inline void store_bits(void* array, int width, std::int64_t index, std::uint64_t bits) {
  auto* bytes = static_cast<std::uint8_t*>(array) + (index * width >> 3);
  const auto store = [bytes](auto word) { std::memcpy(bytes, &word, sizeof word); };
  switch (width) {
    case 8: return store(static_cast<std::uint8_t>(bits));
    case 16: return store(static_cast<std::uint16_t>(bits));
    case 32: return store(static_cast<std::uint32_t>(bits));
    case 64: return store(bits);
    default: {
      const int shift = static_cast<int>(index * width & 7);
      const std::uint64_t keep = ~(((std::uint64_t{1} << width) - 1) << shift);
      bytes[0] = static_cast<std::uint8_t>((bytes[0] & keep) | bits << shift);
      if (shift + width > 8) bytes[1] = static_cast<std::uint8_t>((bytes[1] & keep >> 8) | bits >> (8 - shift));
    }
  }
}

}  // namespace sievemm
