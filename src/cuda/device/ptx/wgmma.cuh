// Hopper's warpgroup instructions: four warps that multiply together, asynchronously.
#pragma once

#include "cuda/device/types.hpp"

namespace sievemm::kernels::ptx {

// Its operand list grows with the width, so cuda/launch/matmul_source.cpp writes the one that a kernel needs.

/// multiply(acc, w, x, adds) adds 64 rows of W times the block's tokens, for 32 bytes of each, to the accumulators. `x`
/// is a descriptor, and `w` a descriptor or registers. Unless `adds`, it overwrites the accumulators.
///
/// In 2:4 it is multiply<selector>(acc, w, x, adds, metadata), and takes 64 bytes. `w` is then the kept half of W, and
/// `metadata` says where that belongs.
template <Type kW, Type kX, int kTokens>
struct Wgmma;

/// Describes squares of 8 rows by 16 bytes. The next 8 rows follow at once, and the next 16 bytes of k this much later.
inline __device__ u64 plain_descriptor(u32 address, u32 bytes_along_k) {
  constexpr u64 kEightRowsApart = u64{128 >> 4} << 32;
  return (address & 0x3ffff) >> 4 | bytes_along_k >> 4 << 16 | kEightRowsApart;
}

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
inline __device__ void pin(uint4& v) { asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)); }
inline __device__ void pin(uint2& v) { asm volatile("" : "+r"(v.x), "+r"(v.y)); }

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
