#pragma once

#include "kernels/arguments.hpp"
#include "kernels/blocks/sums.cuh"
#include "kernels/ptx/arithmetic.cuh"
#include "kernels/ptx/memory.cuh"

namespace sievemm::kernels {

/// Takes a thread's finished sums to Y: adds the bias, rounds once, and stores what lies inside.
template <class Element>
class Epilogue {
 public:
  /// For the warpgroup whose sums start at this row and token.
  __device__ Epilogue(const Output& output, u32 first_row, u32 first_token)
      : output_(output),
        row_(first_row + ptx::fresh_thread_index() % kWarpgroupThreads / 4 * 2),
        token_(first_token + threadIdx.x % 4 * 2) {}

  template <int kTokens>
  __device__ void store(const Sums<kTokens>& sums) const {
    if (output_.y_is_f32) {
      store_as<float>(sums);
    } else {
      store_as<u16>(sums);
    }
  }

 private:
  template <class Stored, int kTokens>
  __device__ void store_as(const Sums<kTokens>& sums) const {
    if (output_.stores_pairs) {
      for_each_token<Stored>(sums, [](bool inside, Stored* y, float2 pair) { store_pair(inside, y, pair); });
    } else {
      for_each_token<Stored>(sums, [this](bool inside, Stored* y, float2 pair) {
        store_one(inside, y, pair.x);
        store_one(inside && row_ + 1 < output_.rows, y + output_.row_stride, pair.y);
      });
    }
  }

  /// Calls `write` with whether the thread's first row and a token lie in Y, their place, and the results of both rows.
  template <class Stored, int kTokens, class Write>
  __device__ void for_each_token(const Sums<kTokens>& sums, Write write) const {
    const float2 biases{bias(row_), bias(row_ + 1)};
    const int tokens_left = row_ < output_.rows ? static_cast<int>(output_.tokens - token_) : 0;
    Stored* y = static_cast<Stored*>(output_.y) + token_ * output_.token_stride + row_ * output_.row_stride;
#pragma unroll
    for (int i = 0; i < Sums<kTokens>::kChunks; ++i, y += 8 * output_.token_stride) {
      const float4 sum = sums.chunks[i];
      write(8 * i < tokens_left, y, float2{sum.x + biases.x, sum.z + biases.y});
      write(8 * i + 1 < tokens_left, y + output_.token_stride, float2{sum.y + biases.x, sum.w + biases.y});
    }
  }

  __device__ float bias(u32 row) const {
    if (output_.bias == nullptr || row >= output_.rows) return 0;
    const i64 place = row * output_.bias_stride;
    if (output_.bias_is_f32) return static_cast<const float*>(output_.bias)[place];
    return ptx::widen<Element>(static_cast<const u16*>(output_.bias)[place]);
  }

  __device__ static void store_pair(bool inside, float* y, float2 pair) { ptx::store_if(inside, y, pair); }
  __device__ static void store_pair(bool inside, u16* y, float2 pair) {
    ptx::store_if(inside, y, ptx::narrow<Element>(pair.x, pair.y));
  }
  __device__ static void store_one(bool inside, float* y, float value) {
    ptx::store_if(inside, y, __float_as_uint(value));
  }
  __device__ static void store_one(bool inside, u16* y, float value) {
    ptx::store_if(inside, y, static_cast<u16>(ptx::narrow<Element>(value, 0)));
  }

  const Output& output_;
  u32 row_;
  u32 token_;
};

}  // namespace sievemm::kernels
