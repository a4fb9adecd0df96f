#pragma once

#include "cuda/device/config.hpp"
#include "cuda/device/ptx/convert.cuh"
#include "cuda/device/ptx/wgmma.cuh"

namespace sievemm::kernels {

/// A thread's share of a warpgroup's accumulators, as the bits of f32, or in s8 of s32. A chunk covers 8 tokens of 64
/// rows: x and y are two neighbouring tokens in the thread's first row, z and w the same two in its second.
template <bool kIntegers, int kChunkCount>
struct Accumulators {
  static constexpr bool kAreIntegers = kIntegers;
  static constexpr int kChunks = kChunkCount;

  uint4 chunks[kChunks];

  // These loops count, since the compiler does not always unroll one over a range, and then the accumulators leave the
  // registers. NOLINTBEGIN(modernize-loop-convert)
  __device__ void clear() {
#pragma unroll
    for (int i = 0; i < kChunks; ++i) chunks[i] = {0, 0, 0, 0};
  }

  __device__ void pin() {
#pragma unroll
    for (int i = 0; i < kChunks; ++i) ptx::pin(chunks[i]);
  }
  // NOLINTEND(modernize-loop-convert)

  __device__ void add(int chunk, uint4 term) {
    uint4& sum = chunks[chunk];
    sum = {plus(sum.x, term.x), plus(sum.y, term.y), plus(sum.z, term.z), plus(sum.w, term.w)};
  }

  /// Leaves zero, plus the accumulators if they are the first term. With a branch, ptxas would keep two sets of them.
  __device__ void start_sum(bool is_first_term) {
    const u32 mask = is_first_term ? ~0U : 0;
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      const uint4 term = chunks[i];
      chunks[i] = {0, 0, 0, 0};
      add(i, {term.x & mask, term.y & mask, term.z & mask, term.w & mask});
    }
    pin();
  }

  /// Registers can't be indexed, so this is a jump to the right moves. It lets the epilogue be a loop, which would
  /// otherwise be compiled once for each piece.
  template <int kPieceChunks>
  __device__ auto piece(u32 index) const {
    Accumulators<kIntegers, kPieceChunks> result;
    pick<0, kChunks / kPieceChunks>(index, result);
    return result;
  }

  __device__ static float value_of(u32 bits) { return ptx::widen<kIntegers ? Type::s32 : Type::f32>(bits); }

 private:
  __device__ static u32 plus(u32 a, u32 b) { return kIntegers ? a + b : __float_as_uint(value_of(a) + value_of(b)); }

  template <u32 kFirst, u32 kEnd, class Piece>
  __device__ void pick(u32 index, Piece& piece) const {
    constexpr u32 kMiddle = (kFirst + kEnd) / 2;
    if constexpr (kEnd - kFirst == 1) {
#pragma unroll
      for (int i = 0; i < Piece::kChunks; ++i) piece.chunks[i] = chunks[kFirst * Piece::kChunks + i];
      piece.pin();
    } else if (index < kMiddle) {
      pick<kFirst, kMiddle>(index, piece);
    } else {
      pick<kMiddle, kEnd>(index, piece);
    }
  }
};

template <Config kConfig, int kTokens>
using AccumulatorsOf = Accumulators<kConfig.operands.w == Type::s8, kTokens / 8>;

/// All of a thread's accumulators: the tokens of its warpgroup's first 64 rows, or of its warp's first 16, then of the
/// next.
template <Config kConfig>
using BlockAccumulators = AccumulatorsOf<kConfig, 2 * kConfig.accumulator_registers()>;

template <Config kConfig>
using PieceAccumulators = AccumulatorsOf<kConfig, kConfig.piece_tokens()>;

}  // namespace sievemm::kernels
