// For loops that stride over a grid of one dimension.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels {

inline __device__ i64 thread_in_grid() { return i64{blockIdx.x} * blockDim.x + threadIdx.x; }
inline __device__ i64 threads_in_grid() { return i64{gridDim.x} * blockDim.x; }

}  // namespace sievemm::kernels
