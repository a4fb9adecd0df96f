// Checking 2:4 or 1:2. One pass counts the violations in each share of the matrix. Only the first shares that have any
// are read again, to list them. A piece is a run of kRunColumns.
#pragma once

#include "cuda/device/passes/grid.cuh"
#include "cuda/device/passes/runs.cuh"
#include "sparsity/rule.hpp"

namespace sievemm::kernels {

/// A bit for each nonzero of a piece.
template <class Word>
__device__ u32 nonzeros_in(const CutMatrix& matrix, Word nonzero_bits, i64 row, i64 column) {
  constexpr int kColumns = kRunColumns<Word>;
  const auto run = Run<Word, kColumns>::load(matrix, row, column);
  u32 nonzeros = 0;
#pragma unroll
  for (int i = 0; i < kColumns; ++i) nonzeros |= (run.words[i] & nonzero_bits) != 0 ? 1U << i : 0;
  return nonzeros;
}

inline __device__ u32 violating_groups(const CutMatrix& matrix, u32 nonzeros) {
  return matrix.group_size == 4 ? pruning::violating_groups<4>(nonzeros) : pruning::violating_groups<2>(nonzeros);
}

/// Each block takes `share` pieces in a row, and writes its own count.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    count_violations(const CutMatrix matrix, const Word nonzero_bits, const i64 share, i64* counts) {
  __shared__ i64 by_thread[kPatternThreads];
  const i64 begin = blockIdx.x * share;
  const i64 end = pruning::smaller(begin + share, matrix.pieces);
  i64 count = 0;
  PieceWalk at(matrix, 1, kRunColumns<Word>, begin + threadIdx.x, kPatternThreads);
  for (i64 piece = begin + threadIdx.x; piece < end; piece += kPatternThreads, at.advance()) {
    count += __popc(violating_groups(matrix, nonzeros_in(matrix, nonzero_bits, at.row(), at.column())));
  }
  by_thread[threadIdx.x] = count;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int thread = 1; thread < kPatternThreads; ++thread) count += by_thread[thread];
  counts[blockIdx.x] = count;
}

/// Sets `flag` to 1 if there is any violation.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    flag_violations(const CutMatrix matrix, const Word nonzero_bits, int* flag) {
  PieceWalk at(matrix, 1, kRunColumns<Word>, thread_in_grid(), threads_in_grid());
  for (; at.row() < matrix.rows; at.advance()) {
    if (violating_groups(matrix, nonzeros_in(matrix, nonzero_bits, at.row(), at.column())) != 0) *flag = 1;
  }
}

/// One warp lists the first `wanted` violations from piece `begin` on.
template <class Word>
__global__ void __launch_bounds__(kWarpThreads)
    list_violations(const CutMatrix matrix, const Word nonzero_bits, const i64 begin, const int wanted,
                    ViolatingGroup* list) {
  int found = 0;
  PieceWalk at(matrix, 1, kRunColumns<Word>, begin + threadIdx.x, kWarpThreads);
  for (i64 first = begin; first < matrix.pieces && found < wanted; first += kWarpThreads, at.advance()) {
    const u32 own = nonzeros_in(matrix, nonzero_bits, at.row(), at.column());
    for (u32 lanes = __ballot_sync(~0U, violating_groups(matrix, own) != 0); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(static_cast<int>(lanes)) - 1;
      const i64 piece = first + lane;
      const u32 nonzeros = __shfl_sync(~0U, own, lane);
      for (u32 groups = violating_groups(matrix, nonzeros); groups != 0 && found < wanted; groups &= groups - 1) {
        const int place = __ffs(static_cast<int>(groups)) - 1;
        if (threadIdx.x == 0) {
          list[found] = {.row = piece / matrix.pieces_across,
                         .column = piece % matrix.pieces_across * kRunColumns<Word> + place,
                         .nonzeros = __popc(nonzeros >> place & ((1U << matrix.group_size) - 1))};
        }
        ++found;
      }
    }
  }
}

/// Adds the nonzeros, the strays and the tiles that have a violation to `census`. Here a piece is a tile, which one
/// warp takes: 64 rows of `tile_runs` runs, a divisor of 32. Left to itself, ptxas spills on sm_80 to fit a fourth
/// block on an SM.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads, 3)
    survey_tiles(const CutMatrix matrix, const Word nonzero_bits, const int tile_runs, Census* census) {
  const int lane = static_cast<int>(threadIdx.x % kWarpThreads);
  const int first_row = lane / tile_runs;
  const int rows_at_once = kWarpThreads / tile_runs;
  const int column = lane % tile_runs * kRunColumns<Word>;
  u32 nonzeros = 0;
  u32 violating_tiles = 0;
  u32 strays = 0;
  PieceWalk at(matrix, kWarpgroupRows, tile_runs * kRunColumns<Word>, thread_in_grid() / kWarpThreads,
               threads_in_grid() / kWarpThreads);
  for (; at.row() < matrix.rows; at.advance()) {
    const u32 earlier_strays = strays;
    for (int row = first_row; row < kWarpgroupRows; row += rows_at_once) {
      const u32 mask = nonzeros_in(matrix, nonzero_bits, at.row() + row, at.column() + column);
      nonzeros += __popc(mask);
      const u32 extra = matrix.group_size == 4 ? pruning::strays_among<4>(mask) : pruning::strays_among<2>(mask);
      strays += __popc(extra);
    }
    violating_tiles += __ballot_sync(~0U, strays != earlier_strays) != 0 ? 1 : 0;
  }
  count_in(*census, nonzeros);
  strays = __reduce_add_sync(~0U, strays);
  if (lane != 0 || strays == 0) return;
  atomicAdd(&census->violating_tiles, violating_tiles);
  atomicAdd(&census->strays, strays);
}

}  // namespace sievemm::kernels
