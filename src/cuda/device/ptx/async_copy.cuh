// Copies of 16 bytes from global to shared memory, which a thread starts and later waits for in groups.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels::ptx {

inline __device__ void copy_async(u32 destination, const void* source, bool wanted = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }"
               :
               : "r"(destination), "l"(source), "r"(u32{wanted}));
}

/// Copies the first `bytes`, which may be none, and writes zeros for the rest. It takes several instructions.
inline __device__ void copy_async_padded(u32 destination, const void* source, u32 bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source), "r"(bytes));
}

inline __device__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Returns when at most the last `kPending` groups of this thread are left.
template <int kPending>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace sievemm::kernels::ptx
