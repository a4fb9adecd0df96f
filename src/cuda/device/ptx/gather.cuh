// The loads that only the gather kernel needs.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels::ptx {

inline __device__ void prefetch_sector_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Gives zeros where it is not wanted.
inline __device__ uint2 load_uint2_if(bool wanted, const void* address) {
  uint2 v{0, 0};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.v2.u32 {%0, %1}, [%3]; }"
               : "+r"(v.x), "+r"(v.y)
               : "r"(u32{wanted}), "l"(address));
  return v;
}

/// Lanes 8i to 8i + 7 give the addresses of the columns of square i, of four.
inline __device__ void load_transposed_squares(u32* words, u32 address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address));
}

}  // namespace sievemm::kernels::ptx
