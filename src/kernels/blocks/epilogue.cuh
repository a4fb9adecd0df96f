#pragma once

#include "kernels/arguments.hpp"
#include "kernels/blocks/sums.cuh"
#include "kernels/ptx/arithmetic.cuh"

namespace sievemm::kernels {

/// Takes a thread's finished sums to Y: adds the bias, rounds once, and stores what lies inside.
template <class Element>
class Epilogue {
 public:
  /// For the warpgroup whose sums start at this row and token.
  __device__ Epilogue(const Output& output, u32 first_row, u32 first_token)
      : output_(output),
        row_(first_row + threadIdx.x % kWarpgroupThreads / 4 * 2),
        token_(first_token + threadIdx.x % 4 * 2) {}

  template <int kTokens>
  __device__ void store(const Sums<kTokens>& sums) const {
    if (row_ >= output_.rows) return;
    if (!output_.stores_pairs) {
      for_each_token(sums, [this](i64 place, float first, float second) {
        store_one(place, first);
        if (row_ + 1 < output_.rows) store_one(place + output_.row_stride, second);
      });
    } else if (output_.y_is_f32) {
      for_each_token(sums, [this](i64 place, float first, float second) {
        *reinterpret_cast<float2*>(static_cast<float*>(output_.y) + place) = {first, second};
      });
    } else {
      for_each_token(sums, [this](i64 place, float first, float second) {
        *reinterpret_cast<u32*>(static_cast<u16*>(output_.y) + place) = ptx::narrow<Element>(first, second);
      });
    }
  }

 private:
  /// Calls `write` with the place of the thread's first row in Y, and the results of its two rows.
  template <int kTokens, class Write>
  __device__ void for_each_token(const Sums<kTokens>& sums, Write write) const {
    const float first_bias = bias(row_);
    const float second_bias = bias(row_ + 1);
    const int tokens_left = static_cast<int>(output_.tokens - token_);
    i64 place = token_ * output_.token_stride + row_ * output_.row_stride;
#pragma unroll
    for (int i = 0; i < Sums<kTokens>::kChunks; ++i, place += 8 * output_.token_stride) {
      const float4 sum = sums.chunks[i];
      if (8 * i < tokens_left) write(place, sum.x + first_bias, sum.z + second_bias);
      if (8 * i + 1 < tokens_left) write(place + output_.token_stride, sum.y + first_bias, sum.w + second_bias);
    }
  }

  __device__ float bias(u32 row) const {
    if (output_.bias == nullptr || row >= output_.rows) return 0;
    const i64 place = row * output_.bias_stride;
    if (output_.bias_is_f32) return static_cast<const float*>(output_.bias)[place];
    return ptx::widen<Element>(static_cast<const u16*>(output_.bias)[place]);
  }

  __device__ void store_one(i64 place, float value) const {
    if (output_.y_is_f32) {
      static_cast<float*>(output_.y)[place] = value;
    } else {
      static_cast<u16*>(output_.y)[place] = static_cast<u16>(ptx::narrow<Element>(value, 0));
    }
  }

  const Output& output_;
  u32 row_;
  u32 token_;
};

}  // namespace sievemm::kernels
