// fp8 by its bits, for GPUs before sm_89, which have no instruction for it.
#pragma once

#include "cuda/device/types.hpp"

namespace sievemm::kernels::fp8 {

/// Rounds the bits of an f32 to nearest even, and saturates.
template <Type kType>
constexpr u32 from_f32(u32 bits) {
  constexpr u32 kFractionBits = kType == Type::e4m3 ? 3 : 2;
  constexpr u32 kMinExponent = kType == Type::e4m3 ? 127 - 6 : 127 - 14;  // of a normal number, as f32 stores it
  constexpr u32 kLargest = kType == Type::e4m3 ? 0x7e : 0x7b;
  const u32 magnitude = bits & 0x7fffffff;
  const u32 exponent = magnitude >> 23;
  const u32 scale = exponent > kMinExponent ? exponent : kMinExponent;
  const u32 lost = 23 - kFractionBits + scale - exponent;
  const u32 shift = lost < 25 ? lost : 25;  // by which all is lost
  const u32 significand = (magnitude & 0x7fffff) | 0x800000;
  const u32 rounded = (significand + (1U << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
  const u32 code = ((scale - kMinExponent) << kFractionBits) + rounded;
  return magnitude > 0x7f800000 ? 0x7f : (bits >> 24 & 0x80) | (code < kLargest ? code : kLargest);
}

/// The bits of two f16 that are 1/256 of two e4m3, which lie in the high bytes of the halves.
constexpr u32 scaled_f16_from_e4m3(u32 pair) {
  const u32 magnitudes = pair >> 1 & 0x3f803f80;
  const u32 nans = (magnitudes + 0x00800080) & 0x40004000;  // only all ones carry that far
  return (pair & 0x80008000) | magnitudes | nans;
}

}  // namespace sievemm::kernels::fp8
