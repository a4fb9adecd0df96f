// The tensor cores, as one warp uses them. Operands are made of squares of 8 rows by 16 bytes, a register each: lane
// 4g + t has the 4 bytes from 4t of row g. W's squares alternate between its two sets of 8 rows, and X's run along k.
#pragma once

#include "cuda/device/types.hpp"

namespace sievemm::kernels::ptx {

// Elsewhere from sm_90 on, ptxas takes these instructions but emulates them, the sparse one with many spills.
#if __CUDA_ARCH__ == 890 || __CUDA_ARCH__ >= 1200
constexpr bool kHasFp8Mma = true;
#else
constexpr bool kHasFp8Mma = false;
#endif

/// Lanes 8i to 8i + 7 give the addresses of the rows of square i.
template <int kSquares>
__device__ void load_squares(u32* words, u32 address) {
  if constexpr (kSquares == 4) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  } else if constexpr (kSquares == 2) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(address));
  } else {
    static_assert(kSquares == 1);
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(words[0]) : "r"(address));
  }
}

// The text of an asm statement must be a literal, so a macro puts the types into it. %4 is the instruction's K.
// clang-format off
#define SIEVEMM_MMA_IN(types, name, operands, ...)                                                                     \
  asm volatile(name ".sync.aligned.m16n8k%4.row.col." types " {%0, %1, %2, %3}, " operands ";"                         \
               : "+r"(acc.x), "+r"(acc.y), "+r"(acc.z), "+r"(acc.w)                                                \
               : "n"(kSquares * 16 / bytes_of(kX)), __VA_ARGS__)
#define SIEVEMM_MMA(...)                                                                                               \
  if constexpr (kW == Type::f16) SIEVEMM_MMA_IN("f32.f16.f16.f32", __VA_ARGS__);                                       \
  if constexpr (kW == Type::bf16) SIEVEMM_MMA_IN("f32.bf16.bf16.f32", __VA_ARGS__);                                    \
  if constexpr (kW == Type::f32) SIEVEMM_MMA_IN("f32.tf32.tf32.f32", __VA_ARGS__);                                     \
  if constexpr (kW == Type::s8) SIEVEMM_MMA_IN("s32.s8.s8.s32", __VA_ARGS__);                                          \
  if constexpr (kW == Type::e4m3 && kX == Type::e4m3) SIEVEMM_MMA_IN("f32.e4m3.e4m3.f32", __VA_ARGS__);                \
  if constexpr (kW == Type::e4m3 && kX == Type::e5m2) SIEVEMM_MMA_IN("f32.e4m3.e5m2.f32", __VA_ARGS__);                \
  if constexpr (kW == Type::e5m2 && kX == Type::e4m3) SIEVEMM_MMA_IN("f32.e5m2.e4m3.f32", __VA_ARGS__);                \
  if constexpr (kW == Type::e5m2 && kX == Type::e5m2) SIEVEMM_MMA_IN("f32.e5m2.e5m2.f32", __VA_ARGS__)
// clang-format on

/// Adds 16 rows of W times 8 tokens to the accumulators. X has `kSquares`, and W twice as many.
template <Type kW, Type kX, int kSquares>
__device__ void mma(uint4& acc, const u32* w, const u32* x) {
  if constexpr (kSquares == 2) {
    SIEVEMM_MMA("mma", "{%5, %6, %7, %8}, {%9, %10}, {%0, %1, %2, %3}", "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]),
                "r"(x[0]), "r"(x[1]));
  } else {
    SIEVEMM_MMA("mma", "{%5, %6}, {%7}, {%0, %1, %2, %3}", "r"(w[0]), "r"(w[1]), "r"(x[0]));
  }
}

/// The same with the kept half of a 2:4 W, which has as many squares as X. Where the metadata doesn't take all four
/// lanes of a row, `kSelector` says which hold them.
template <Type kW, Type kX, int kSquares, int kSelector = 0>
__device__ void sparse_mma(uint4& acc, const u32* w, const u32* x, u32 metadata) {
  if constexpr (kSquares == 4) {
    SIEVEMM_MMA("mma.sp::ordered_metadata", "{%7, %8, %9, %10}, {%11, %12, %13, %14}, {%0, %1, %2, %3}, %5, %6",
                "r"(metadata), "n"(kSelector), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(x[0]), "r"(x[1]),
                "r"(x[2]), "r"(x[3]));
  } else {
    SIEVEMM_MMA("mma.sp::ordered_metadata", "{%7, %8}, {%9, %10}, {%0, %1, %2, %3}, %5, %6", "r"(metadata),
                "n"(kSelector), "r"(w[0]), "r"(w[1]), "r"(x[0]), "r"(x[1]));
  }
}

#undef SIEVEMM_MMA
#undef SIEVEMM_MMA_IN

}  // namespace sievemm::kernels::ptx
