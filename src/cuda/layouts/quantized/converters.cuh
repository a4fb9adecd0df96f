// From codes to X's type, a pair at a time and with no conversion instruction, since those are slow. Every result is
// exact.
//
//   Converter<code, x>::pair(word, slot, zero_points)    the codes less their zero points, over
//   2^Quantization::bias_in()
#pragma once

#include "cuda/device/ptx/arithmetic.cuh"
#include "cuda/layouts/quantized/tile.hpp"

namespace sievemm::kernels::quantized {

constexpr u32 kBothHalves = 0x00010001;

template <Code kCode, Type kX>
struct Converter;

/// Of a pair, in X's type. Where there are none, no instruction is spent on them.
template <Type kX, bool kArePresent>
struct ZeroPoints {
  u32 values = 0;

  __device__ u32 added_to(u32 offsets) const { return kArePresent ? ptx::Pairs<kX>::add(values, offsets) : offsets; }
  __device__ u32 taken_from(u32 pair) const { return kArePresent ? ptx::Pairs<kX>::subtract(pair, values) : pair; }
};

/// A code is laid over the fraction of a power of two in which its lowest bit is worth 1, and that power is taken away
/// again. f16 has room for two codes, which saves every second shift.
template <Type kX>
struct Converter<Code::int4, kX> {
  __device__ static u32 pair(u32 word, int slot, auto zero_points) {
    constexpr u32 k1024InF16 = 0x6400;
    constexpr u32 k64InF16 = 0x5400;
    constexpr u32 k128InBf16 = 0x4300;
    const int place = kX == Type::f16 ? slot % 2 * 4 : 0;
    const u32 in_f16 = place == 0 ? k1024InF16 : k64InF16;
    const u32 power = kX == Type::bf16 ? k128InBf16 : in_f16;
    const u32 laid = ptx::mask_and_flip(word >> (4 * slot - place), (15U << place) * kBothHalves, power * kBothHalves);
    return ptx::Pairs<kX>::subtract(laid, zero_points.added_to((power | 8U << place) * kBothHalves));
  }
};

/// Converts a symmetric int4 code and applies its scale s at once. The code stays a subnormal number, and one
/// multiply-add gives code · s − 8s. Both terms are exact, so the result has the bits that two steps would give.
template <Type kX>
class FusedConverter {
 public:
  FusedConverter() = default;
  /// For the scales of a thread's two rows.
  __device__ explicit FusedConverter(u32 scales)
      : offsets_(Pairs::multiply(scales, Pairs::powers(3) | Pairs::kSigns)),
        high_(Pairs::multiply(offsets_, Pairs::powers(Quantization::fused_bias_in(kX) - 7) | Pairs::kSigns)),
        low_(Pairs::multiply(high_, Pairs::powers(4))) {}

  /// An even slot is in the first row.
  __device__ u32 pair(u32 word, int slot) const {
    // The higher of two codes ends in the exponent's lowest bit, up to which the numbers are still evenly spaced.
    constexpr int kPlace = kX == Type::f16 ? 3 : 0;
    const u32 moved = slot < 2 ? word << kPlace : word >> (8 - kPlace);
    const int row = slot % 2;
    return Pairs::multiply_add(moved & (15U << (kPlace + 4 * row)) * kBothHalves,
                               ptx::twice(row == 0 ? low_ : high_, row), ptx::twice(offsets_, row));
  }

 private:
  using Pairs = ptx::Pairs<kX>;

  u32 offsets_;
  u32 high_;
  u32 low_;
};

/// As the first, with a whole byte.
template <>
struct Converter<Code::int8, Type::f16> {
  __device__ static u32 pair(u32 word, int slot, auto zero_points) {
    constexpr u32 k1152 = 0x6480 * kBothHalves;
    const u32 laid = ptx::permute(word, k1152, slot == 0 ? 0x5250 : 0x5351);
    return ptx::Pairs<Type::f16>::subtract(laid, zero_points.added_to(k1152));
  }
};

/// bf16's fraction holds only 7 bits. The eighth lands in the exponent of 256, and halves it.
template <>
struct Converter<Code::int8, Type::bf16> {
  __device__ static u32 pair(u32 word, int slot, auto zero_points) {
    constexpr u32 k128 = 0x4300 * kBothHalves;
    constexpr u32 k256 = 0x4380 * kBothHalves;
    const u32 low_bits = ptx::mask_and_flip(word >> 8 * slot, 0x7f * kBothHalves, k128);
    const u32 offset = ptx::mask_and_flip(word >> 8 * slot, 0x80 * kBothHalves, k256);
    return zero_points.taken_from(ptx::Pairs<Type::bf16>::subtract(low_bits, offset));
  }
};

/// A float's fields move into those of X's type. Subnormals stay right, since both exponents then start at 0.
template <Code kCode, Type kX, int kFractionBits, int kMagnitudeBits>
struct FloatConverter {
  __device__ static u32 pair(u32 word, int slot, auto /*zero_points*/) {
    constexpr int kPlace = (kX == Type::f16 ? 10 : 7) - kFractionBits;
    constexpr u32 kMagnitudes = (((1U << kMagnitudeBits) - 1) << kPlace) * kBothHalves;
    const auto moved = [&](int by) { return by >= 0 ? word << by : word >> -by; };
    const auto [sign, magnitude] = fields_of(kCode, slot);
    if (15 - sign == kPlace - magnitude) return moved(15 - sign) & (kMagnitudes | ptx::Pairs<kX>::kSigns);
    return ptx::mask_and_flip(moved(kPlace - magnitude), kMagnitudes, moved(15 - sign) & ptx::Pairs<kX>::kSigns);
  }
};

template <Type kX>
struct Converter<Code::e4m3, kX> : FloatConverter<Code::e4m3, kX, 3, 7> {};

template <Type kX>
struct Converter<Code::e2m1, kX> : FloatConverter<Code::e2m1, kX, 1, 3> {};

}  // namespace sievemm::kernels::quantized
