// TMA, the tensor memory accelerator, copies between global and shared memory. Its loads report their bytes to a
// barrier.
#pragma once

#include "cuda/device/arguments.hpp"

namespace sievemm::kernels::ptx {

/// True in one lane of a whole warp. Unlike a test of the lane's index, it tells ptxas that only one issues a copy.
inline __device__ bool elect() {
  u32 elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

/// L2 policies for bulk_copy().
inline __device__ u64 evict_first() {
  u64 policy = 0;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

inline __device__ u64 evict_normally() {
  u64 policy = 0;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

/// Both addresses and the size are multiples of 16.
inline __device__ void bulk_copy(u32 destination, const void* source, u32 bytes, u32 barrier, u64 policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;"
      :
      : "r"(destination), "l"(source), "r"(bytes), "r"(barrier), "l"(policy)
      : "memory");
}

inline __device__ void prefetch_to_l2(const void* source, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes));
}

inline __device__ void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Before a block first uses a map in global memory, where another may have been before.
inline __device__ void acquire_map(const TensorMap& map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(&map) : "memory");
}

/// What lies outside the tensor arrives as zeros, and counts as bytes delivered.
inline __device__ void copy_box(u32 destination, const TensorMap& map, u32 column, u32 row, u32 barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               :
               : "r"(destination), "l"(&map), "r"(column), "r"(row), "r"(barrier)
               : "memory");
}

/// The same, to this place and barrier in each block of the cluster that has its bit in `blocks`.
inline __device__ void copy_box_to_blocks(u32 destination, const TensorMap& map, u32 column, u32 row, u32 barrier,
                                          u32 blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;"
      :
      : "r"(destination), "l"(&map), "r"(column), "r"(row), "r"(barrier), "h"(static_cast<u16>(blocks))
      : "memory");
}

/// For a map of four dimensions, whose boxes span the middle two.
inline __device__ void copy_strips(u32 destination, const TensorMap& map, u32 column, u32 strip, u32 barrier,
                                   u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, 0, 0, %3}], [%4], %5;"
      :
      : "r"(destination), "l"(&map), "r"(column), "r"(strip), "r"(barrier), "l"(policy)
      : "memory");
}

inline __device__ void prefetch_strips(const TensorMap& map, u32 column, u32 strip) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, 0, 0, %2}];" ::"l"(&map), "r"(column), "r"(strip));
}

/// Shows this thread's writes to shared memory to TMA.
inline __device__ void publish_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// What lies outside the tensor is dropped.
inline __device__ void store_box(const TensorMap& map, u32 column, u32 row, u32 source) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3]; cp.async.bulk.commit_group;"
               :
               : "l"(&map), "r"(column), "r"(row), "r"(source)
               : "memory");
}

/// Returns when the boxes that this thread stored have left shared memory.
inline __device__ void wait_for_stores() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

}  // namespace sievemm::kernels::ptx
