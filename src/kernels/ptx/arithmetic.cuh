// Byte shuffles, small dot products, and conversions to and from the 16-bit float types.
#pragma once

#include "kernels/integers.hpp"

namespace sievemm::kernels {

struct F16;
struct Bf16;

namespace ptx {

/// Each of the selector's four low nibbles picks a byte: 0 to 3 from `low`, 4 to 7 from `high`. With 8 added, it
/// picks that byte's sign, repeated.
inline __device__ u32 permute(u32 low, u32 high, u32 selector) {
  u32 result = 0;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

/// Byte number `byte` of `bytes`, times a 16-bit `factor`, plus `addend`: one instruction if `byte` is a constant.
inline __device__ u32 multiply_add_byte(u32 bytes, int byte, u32 factor, u32 addend) {
  const u32 factors = factor << (byte % 2 * 16);
  u32 result = 0;
  if (byte < 2) {
    asm("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(factors), "r"(bytes), "r"(addend));
  } else {
    asm("dp2a.hi.u32.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(factors), "r"(bytes), "r"(addend));
  }
  return result;
}

/// Rounds both to nearest even, `low` into the low half.
template <class Element>
__device__ u32 narrow(float low, float high);

template <>
inline __device__ u32 narrow<F16>(float low, float high) {
  u32 pair = 0;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <>
inline __device__ u32 narrow<Bf16>(float low, float high) {
  u32 pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <class Element>
__device__ float widen(u16 bits);

template <>
inline __device__ float widen<F16>(u16 bits) {
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

template <>
inline __device__ float widen<Bf16>(u16 bits) {
  return __uint_as_float(u32{bits} << 16);
}

}  // namespace ptx
}  // namespace sievemm::kernels
