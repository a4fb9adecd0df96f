// Byte shuffles and small products.
#pragma once

#include "cuda/device/types.hpp"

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

/// Byte number `byte` of `word`, times a 16-bit `factor`, plus `addend`: one instruction if `byte` is a constant.
inline __device__ u32 multiply_add_byte(u32 word, int byte, u32 factor, u32 addend) {
  const u32 factors = factor << (byte % 2 * 16);
  u32 result = 0;
  if (byte < 2) {
    asm("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(factors), "r"(word), "r"(addend));
  } else {
    asm("dp2a.hi.u32.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(factors), "r"(word), "r"(addend));
  }
  return result;
}

/// (value & mask) ^ flips. With two constants, the compiler would make two instructions of it.
inline __device__ u32 mask_and_flip(u32 value, u32 mask, u32 flips) {
  u32 result = 0;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(value), "r"(mask), "r"(flips));
  return result;
}

/// One half of a pair, twice. An instruction on pairs takes it so for free.
inline __device__ u32 twice(u32 pair, int half) {
  u32 result = 0;
  if (half == 0) {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {low, low}; }" : "=r"(result) : "r"(pair));
  } else {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {high, high}; }" : "=r"(result) : "r"(pair));
  }
  return result;
}

/// Arithmetic on two f16 or two bf16 in a word. It keeps subnormals.
template <Type kType>
struct Pairs {
  static constexpr u32 kOne = kType == Type::f16 ? 0x3c003c00 : 0x3f803f80;
  static constexpr u32 kSigns = 0x80008000;

  __device__ static u32 add(u32 a, u32 b) {
    if constexpr (kType == Type::bf16) return multiply_add_bf16(a, kOne, b);
    asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }

  /// Where a multiply-add subtracts a constant, NVRTC 13.5 serialises the wgmma that take the result.
  __device__ static u32 subtract(u32 a, u32 b) {
    if constexpr (kType == Type::f16) {
      asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    } else if constexpr (__CUDA_ARCH__ >= 900) {
      asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    } else {
      a = multiply_add_bf16(b, kOne | kSigns, a);
    }
    return a;
  }

  __device__ static u32 multiply(u32 a, u32 b) {
    if constexpr (kType == Type::bf16) return multiply_add_bf16(a, b, kSigns);
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }

  __device__ static u32 multiply_add(u32 a, u32 b, u32 c) {
    if constexpr (kType == Type::bf16) return multiply_add_bf16(a, b, c);
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  }

  /// 2 to this power, in both halves.
  static constexpr u32 powers(int exponent) { return kOne + exponent * (kType == Type::f16 ? 0x04000400 : 0x00800080); }

 private:
  /// Before sm_90, bf16 has no other instruction.
  __device__ static u32 multiply_add_bf16(u32 a, u32 b, u32 c) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  }
};

inline __device__ u32 max_bf16_pairs(u32 a, u32 b) {
  asm("max.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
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
