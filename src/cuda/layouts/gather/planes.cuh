// Brings chunks of X into shared memory, transposed. Where the registers allow, the next chunk waits in them while this
// one is multiplied.
#pragma once

#include "cuda/device/ptx/arithmetic.cuh"
#include "cuda/device/ptx/gather.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/layouts/gather/tile.hpp"

namespace sievemm::kernels::gather {

template <Block kBlock>
class Planes {
  static constexpr int kPlanes = kBlock.planes;
  static constexpr bool kLoadsAhead = kPlanes == 1 || !kBlock.shares_sm;

 public:
  __device__ Planes(const Arguments& arguments, u32 first_token, u32 address)
      : arguments_(arguments),
        x_(arguments.x + first_token * arguments.x_token_stride),
        tokens_(arguments.output.tokens - first_token),
        address_(address) {}

  __device__ void request(const Tile& tile) {
    if (kLoadsAhead) load(tile);
  }

  /// Writes every position, with zeros for what lies outside X or the chunk.
  __device__ void store(const Tile& tile) {
    if (!arguments_.x_has_vectors) return store_by_elements(tile);
    if (!kLoadsAhead) load(tile);
#pragma unroll
    for (u32 plane = 0; plane < kPlanes; ++plane) {
#pragma unroll
      for (u32 i = 0; i < kThreadColumns; ++i) {
        store_column(plane, i, [&](u32 token) {
          const uint2 first = waiting_[token];
          const uint2 second = waiting_[token + 1];
          return ptx::permute(i < 2 ? first.x : first.y, i < 2 ? second.x : second.y, i % 2 == 0 ? 0x5410 : 0x7632);
        });
      }
    }
  }

 private:
  static_assert(kThreadColumns * sizeof(u16) == sizeof(uint2));

  __device__ static u32 own_column() { return threadIdx.x * kThreadColumns; }

  __device__ bool has_column(const Tile& tile, u32 column) const {
    return column < min(arguments_.chunk_columns, arguments_.columns - tile.first_column);
  }

  __device__ void load(const Tile& tile) {
    const bool wanted = arguments_.x_has_vectors && tile.end_step != 0 && has_column(tile, own_column());
    const u16* next = x_ + (tile.first_column + own_column());
#pragma unroll
    for (u32 token = 0; token < kPlanes * kPlaneTokens; ++token) {
      waiting_[token] = ptx::load_uint2_if(wanted && token < tokens_, next);
      next += arguments_.x_token_stride;
    }
  }

  /// pair(token) gives the thread's column `i` of that token and the next.
  template <class Pair>
  __device__ void store_column(u32 plane, u32 i, Pair pair) const {
    const u32 token = plane * kPlaneTokens;
    ptx::store_shared(address_ + plane * kPlaneBytes + (i * kThreads + swizzled(threadIdx.x)) * kPositionBytes,
                      uint4{pair(token), pair(token + 2), pair(token + 4), pair(token + 6)});
  }

  __device__ void store_by_elements(const Tile& tile) const {
#pragma unroll 1
    for (u32 i = 0; i < kPlanes * kThreadColumns; ++i) {
      const u32 column = own_column() + i % kThreadColumns;
      const u16* first = x_ + (tile.first_column + column) * arguments_.x_column_stride;
      const auto element = [&](u32 token) {
        return ptx::load_if(has_column(tile, column) && token < tokens_, first + token * arguments_.x_token_stride);
      };
      store_column(i / kThreadColumns, i % kThreadColumns,
                   [&](u32 token) { return element(token) | element(token + 1) << 16; });
    }
  }

  const Arguments& arguments_;
  const u16* x_;
  u32 tokens_;
  u32 address_;
  uint2 waiting_[kPlanes * kPlaneTokens];
};

}  // namespace sievemm::kernels::gather
