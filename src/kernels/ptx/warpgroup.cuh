// Hopper's warpgroup instructions: four warps that multiply together, asynchronously.
#pragma once

#include "kernels/integers.hpp"

namespace sievemm::kernels::ptx {

/// multiply(sums, a, b) adds A[64 x 16] times B[16 x kTokens] to the sums. A is in registers, and `b` is a descriptor.
/// Its operand list grows with the width, so cuda/wgmma_source.cpp writes the specialisation that a kernel needs.
template <class Element, int kTokens>
struct Wgmma;

/// Describes rows of 128 bytes along k, swizzled as a tensor map leaves them.
inline __device__ u64 swizzled_descriptor(u32 address) {
  constexpr u64 kEightRowsApart = u64{1024 >> 4} << 32;
  constexpr u64 kSwizzle128 = u64{1} << 62;
  return (address & 0x3ffff) >> 4 | kEightRowsApart | kSwizzle128;
}

inline __device__ u64 advance_descriptor(u64 descriptor, u32 bytes) { return descriptor + (bytes >> 4); }

/// Comes between writing registers and the multiplies that read them.
inline __device__ void begin_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline __device__ void commit_multiplies() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Returns when at most `kRunning` committed batches are left.
template <int kRunning>
__device__ void wait_for_multiplies() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
}

/// Keeps the compiler from moving a register's write or read in among running multiplies, which would serialise them.
inline __device__ void pin(float4& v) { asm volatile("" : "+f"(v.x), "+f"(v.y), "+f"(v.z), "+f"(v.w)); }
inline __device__ void pin(uint4& v) { asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)); }

/// threadIdx.x, read anew. What is computed from it can't be hoisted above a main loop that has no register to spare.
inline __device__ u32 fresh_thread_index() {
  u32 index = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

/// A warpgroup gives up registers, and others of its block take them.
template <int kRegisters>
__device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace sievemm::kernels::ptx
