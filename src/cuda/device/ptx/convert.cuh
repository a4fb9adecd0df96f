// Conversions between f32 and the other types. All round to nearest even.
#pragma once

#include "cuda/device/fp8.hpp"
#include "cuda/device/ptx/arithmetic.cuh"

namespace sievemm::kernels::ptx {

#if __CUDA_ARCH__ >= 890
constexpr bool kHasFp8 = true;
#else
constexpr bool kHasFp8 = false;
#endif

/// Saturates, and gives 0 for NaN.
template <Type kType>
__device__ u32 to_integer(float value) {
  u32 bits = 0;
  if constexpr (kType == Type::s8) asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(bits) : "f"(value));
  if constexpr (kType == Type::s32) asm("cvt.rni.sat.s32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

/// The bytes of both values side by side, from the lowest. The 8-bit types saturate.
template <Type kType>
__device__ uint2 narrow(float2 pair) {
  u32 word = 0;
  u16 half = 0;
  if constexpr (kType == Type::f32) return {__float_as_uint(pair.x), __float_as_uint(pair.y)};
  if constexpr (kType == Type::s32) return {to_integer<kType>(pair.x), to_integer<kType>(pair.y)};
  if constexpr (kType == Type::s8) word = (to_integer<kType>(pair.x) & 0xff) | to_integer<kType>(pair.y) << 8;
  if constexpr (kType == Type::f16) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x));
  if constexpr (kType == Type::bf16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x));
  if constexpr (is_fp8(kType) && !kHasFp8) {
    half = fp8::from_f32<kType>(__float_as_uint(pair.x)) | fp8::from_f32<kType>(__float_as_uint(pair.y)) << 8;
  } else if constexpr (kType == Type::e4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(half) : "f"(pair.y), "f"(pair.x));
  } else if constexpr (kType == Type::e5m2) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(half) : "f"(pair.y), "f"(pair.x));
  }
  return {is_fp8(kType) ? half : word, 0};
}

/// The two fp8 in half number `kHalf` of a word, as two f16. That is exact.
template <Type kType, int kHalf = 0>
__device__ u32 to_f16_pair(u32 bytes) {
  constexpr u32 kTwice256 = 0x5c005c00;
  u32 pair = permute(bytes, 0, kHalf == 0 ? 0x1404 : 0x3424);
  if constexpr (kType == Type::e4m3 && kHasFp8) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<u16>(bytes >> 16 * kHalf)));
  } else if constexpr (kType == Type::e4m3) {
    pair = Pairs<Type::f16>::multiply(fp8::scaled_f16_from_e4m3(pair), kTwice256);
  }
  return pair;
}

/// `bits` has the element at its low end, and zeros above.
template <Type kType>
__device__ float widen(u32 bits) {
  if constexpr (kType == Type::f32) return __uint_as_float(bits);
  if constexpr (kType == Type::bf16) return __uint_as_float(bits << 16);
  if constexpr (kType == Type::e8m0) return __uint_as_float(max(bits << 23, 1U << 22));
  if constexpr (kType == Type::s32) return __int2float_rn(static_cast<int>(bits));
  if constexpr (kType == Type::s8) return __int2float_rn(static_cast<int>(bits << 24) >> 24);
  u32 half = kType == Type::e5m2 ? bits << 8 : bits;
  if constexpr (kType == Type::e4m3) half = to_f16_pair<kType>(bits);
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(half)));
  return value;
}

}  // namespace sievemm::kernels::ptx
