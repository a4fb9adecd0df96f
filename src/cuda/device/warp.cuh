#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels {

constexpr u32 kAllLanes = 0xffffffff;

inline __device__ u32 lane_index() { return threadIdx.x % kWarpThreads; }

inline __device__ u32 count_lanes(bool condition) { return __popc(__ballot_sync(kAllLanes, condition)); }

template <class Value>
__device__ Value from_lane(u32 lane, Value value) {
  return __shfl_sync(kAllLanes, value, static_cast<int>(lane));
}

inline __device__ const u8* from_lane(u32 lane, const u8* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a shuffle takes no pointer
  return reinterpret_cast<const u8*>(from_lane(lane, reinterpret_cast<u64>(address)));
}

/// Lane 0 gets its own.
inline __device__ u32 from_lane_before(u32 value) { return __shfl_up_sync(kAllLanes, value, 1); }

/// Over the lanes up to this one.
template <class Join>
__device__ u32 running(u32 value, Join join) {
#pragma unroll
  for (u32 distance = 1; distance < kWarpThreads; distance *= 2) {
    const u32 earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (lane_index() >= distance) value = join(value, earlier);
  }
  return value;
}

inline __device__ u32 running_sum(u32 value) {
  return running(value, [](u32 a, u32 b) { return a + b; });
}

inline __device__ u32 running_max(u32 value) {
  return running(value, [](u32 a, u32 b) { return max(a, b); });
}

/// For a value that all lanes share. Once ptxas knows that, it keeps the value in a uniform register, where adding it
/// to an address is free.
inline __device__ u32 uniform(u32 value) { return from_lane(0, value); }

/// The same value, which ptxas must now keep in a register. It would rather compute it again in a main loop.
inline __device__ u32 kept(u32 value) { return __shfl_sync(kAllLanes, value, static_cast<int>(lane_index())); }

template <class... Values>
__device__ void keep(Values&... values) {
  ((values = kept(values)), ...);
}

}  // namespace sievemm::kernels
