#pragma once

#include "kernels/ptx/warpgroup.cuh"

namespace sievemm::kernels {

/// A thread's share of a warpgroup's 64 x kTokens sums. Each chunk covers 8 tokens: x and y are two neighbouring
/// tokens in the thread's first row, z and w the same two in its second.
template <int kTokens>
struct Sums {
  static constexpr int kChunks = kTokens / 8;

  float4 chunks[kChunks];

  __device__ void clear() {
#pragma unroll
    for (float4& chunk : chunks) chunk = {0, 0, 0, 0};
  }

  __device__ void pin() {
#pragma unroll
    for (float4& chunk : chunks) ptx::pin(chunk);
  }
};

inline __device__ void operator+=(float4& sum, float4 term) {
  sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

}  // namespace sievemm::kernels
