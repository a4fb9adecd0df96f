// Loads, stores and atomics. Shared memory goes by 32-bit addresses.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels::ptx {

inline __device__ u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

/// The same place in the shared memory of the cluster's block `rank`.
inline __device__ u32 in_block(u32 rank, u32 address) {
  u32 mapped = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

template <class Value>
__device__ const Value* in_block(u32 rank, const Value* place) {
  const Value* mapped = nullptr;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(place), "r"(rank));
  return mapped;
}

inline __device__ u32 load_shared_u16(u32 address) {
  u32 value = 0;
  asm volatile("ld.shared.u16 %0, [%1];" : "=r"(value) : "r"(address));
  return value;
}

inline __device__ u32 load_shared_u32(u32 address) {
  u32 value = 0;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(value) : "r"(address));
  return value;
}

inline __device__ uint2 load_shared_uint2(u32 address) {
  uint2 v;
  asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "r"(address));
  return v;
}

inline __device__ uint4 load_shared_uint4(u32 address) {
  uint4 v;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(address));
  return v;
}

inline __device__ void store_shared(u32 address, u8 value) {
  asm volatile("st.shared.u8 [%0], %1;" ::"r"(address), "r"(u32{value}));
}

inline __device__ void store_shared(u32 address, u16 value) {
  asm volatile("st.shared.u16 [%0], %1;" ::"r"(address), "h"(value));
}

inline __device__ void store_shared(u32 address, u32 value) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(value));
}

inline __device__ void store_shared(u32 address, uint2 v) {
  asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(address), "r"(v.x), "r"(v.y));
}

inline __device__ void store_shared(u32 address, uint4 v) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

/// Takes an address from in_block().
inline __device__ uint4 load_cluster(u32 address) {
  uint4 v;
  asm volatile("ld.shared::cluster.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address));
  return v;
}

/// Takes two addresses from in_block(). That block's barrier counts the bytes.
inline __device__ void send_in_cluster(u32 address, uint4 v, u32 barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];"
               :
               : "r"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(barrier)
               : "memory");
}

/// Predicated stores. Around a plain one the compiler puts a branch, and a row of those runs one at a time.
inline __device__ void store_if(bool wanted, void* address, u8 value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u8 [%1], %2; }" ::"r"(u32{wanted}), "l"(address),
               "r"(u32{value}));
}

inline __device__ void store_if(bool wanted, void* address, u16 value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u16 [%1], %2; }" ::"r"(u32{wanted}), "l"(address),
               "h"(value));
}

inline __device__ void store_if(bool wanted, void* address, u32 value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u32 [%1], %2; }" ::"r"(u32{wanted}), "l"(address),
               "r"(value));
}

inline __device__ void store_if(bool wanted, void* address, uint2 value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.u32 [%1], {%2, %3}; }" ::"r"(u32{wanted}),
               "l"(address), "r"(value.x), "r"(value.y));
}

/// What this one writes is the first to leave L2.
inline __device__ void stream_if(bool wanted, void* address, uint2 value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.cs.v2.u32 [%1], {%2, %3}; }" ::"r"(u32{wanted}),
               "l"(address), "r"(value.x), "r"(value.y));
}

/// Predicated loads, which give 0 where they are not wanted.
template <class Word>
__device__ u32 load_if(bool wanted, const Word* address) {
  u32 value = 0;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.global.u%3 %0, [%2]; }"
               : "+r"(value)
               : "r"(u32{wanted}), "l"(address), "n"(8 * sizeof(Word)));
  return value;
}

inline __device__ void prefetch_to_l1(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

/// These two pass by the L1 cache, which other blocks' writes don't reach.
inline __device__ uint4 load_through_l2(const uint4* address) {
  uint4 v;
  asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(address));
  return v;
}

inline __device__ void store_through_l2(uint4* address, uint4 v) {
  asm volatile("st.global.cg.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

/// These two are seen by the whole GPU, and order nothing.
inline __device__ u32 load_relaxed(const u32* address) {
  u32 value = 0;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

inline __device__ void store_relaxed(u32* address, u32 value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(value));
}

/// This thread's later accesses see all that was released with the value.
inline __device__ u64 load_acquiring(const u64* address) {
  u64 value = 0;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}

/// Both atomics return the old value, and order this thread's other accesses around them for the whole GPU.
inline __device__ u64 atomic_add(u64* address, u64 value) {
  u64 old = 0;
  asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %2;" : "=l"(old) : "l"(address), "l"(value) : "memory");
  return old;
}

inline __device__ u64 compare_and_swap(u64* address, u64 expected, u64 value) {
  u64 old = 0;
  asm volatile("atom.acq_rel.gpu.global.cas.b64 %0, [%1], %2, %3;"
               : "=l"(old)
               : "l"(address), "l"(expected), "l"(value)
               : "memory");
  return old;
}

}  // namespace sievemm::kernels::ptx
