// Byte shuffles and small products.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels::ptx {

/// Each of the selector's four low nibbles picks a byte: 0 to 3 from `low`, 4 to 7 from `high`. With 8 added, it
/// picks that byte's sign, repeated.
inline __device__ u32 permute(u32 low, u32 high, u32 selector) {
  u32 result = 0;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

/// The four bytes of {low, high} from byte `first` % 4 on.
inline __device__ u32 bytes_from(u32 low, u32 high, u32 first) {
  u32 result = 0;
  asm("prmt.b32.f4e %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(first));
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

inline __device__ u32 multiply_f16_pairs(u32 a, u32 b) {
  u32 result = 0;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

/// Hides a value's bits from the compiler, which would merge constants into them. Added, they are free in an address.
inline __device__ u32 opaque(u32 value) {
  asm("" : "+r"(value));
  return value;
}

inline __device__ u64 opaque(u64 value) {
  asm("" : "+l"(value));
  return value;
}

}  // namespace sievemm::kernels::ptx
