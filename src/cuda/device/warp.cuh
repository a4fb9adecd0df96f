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

/// For a value that all lanes share. Once ptxas knows that, it keeps the value in a uniform register, where adding it
/// to an address is free.
inline __device__ u32 uniform(u32 value) { return from_lane(0, value); }

/// The same value, which ptxas must now keep in a register. It would rather compute it again in a main loop.
inline __device__ u32 kept(u32 value) { return __shfl_sync(kAllLanes, value, static_cast<int>(lane_index())); }

}  // namespace sievemm::kernels
