// Pruning to 2:4 or 1:2. These kernels walk over the matrix, and rule.hpp decides. A thread writes only the elements
// that it has read, so the result may be the matrix itself.
#pragma once

#include "cuda/device/passes/grid.cuh"
#include "cuda/device/passes/runs.cuh"
#include "sparsity/rule.hpp"

namespace sievemm::kernels {

template <int kSize, class Word, int kCount>
__device__ void strip_run(Run<Word, kCount>& run, const pruning::Magnitude<Word>& magnitude) {
#pragma unroll
  for (int first = 0; first < kCount; first += kSize) {
    decltype(Word{} + 0U) keys[kSize];  // whole registers compare without masking
    for (int i = 0; i < kSize; ++i) keys[i] = magnitude.key(run.words[first + i]);
    for (int i = 0; i < kSize; ++i) run.words[first + i] = pruning::strip_keeps(keys, i) ? run.words[first + i] : 0;
  }
}

/// A piece is a run of kRunColumns.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    prune_strips(const CutMatrix matrix, const pruning::Magnitude<Word> magnitude, const Destination result) {
  PieceWalk at(matrix, 1, kRunColumns<Word>, thread_in_grid(), threads_in_grid());
  for (; at.row() < matrix.rows; at.advance()) {
    auto run = Run<Word, kRunColumns<Word>>::load(matrix, at.row(), at.column());
    matrix.group_size == 4 ? strip_run<4>(run, magnitude) : strip_run<2>(run, magnitude);
    run.store(result, matrix, at.row(), at.column());
  }
}

template <int kSize, class Word>
__device__ void prune_tile(const CutMatrix& matrix, const pruning::Magnitude<Word>& magnitude,
                           const Destination& result, i64 top, i64 left) {
  Run<Word, kSize> rows[kSize];
#pragma unroll
  for (int row = 0; row < kSize; ++row) rows[row] = Run<Word, kSize>::load(matrix, top + row, left);
  Word keys[kSize * kSize];
#pragma unroll
  for (int i = 0; i < kSize * kSize; ++i) keys[i] = magnitude.key(rows[i / kSize].words[i % kSize]);
  const pruning::Choice kept = pruning::tile_keeps(keys, magnitude);
#pragma unroll
  for (int row = 0; row < kSize; ++row) {
    for (int i = 0; i < kSize; ++i) {
      if ((kept & pruning::choice_of(row * kSize + i)) == 0) rows[row].words[i] = 0;
    }
    rows[row].store(result, matrix, top + row, left);
  }
}

/// A piece is a tile. Leaving room for a second block would spill the registers of 64-bit types.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads, sizeof(Word) < 8 ? 2 : 1)
    prune_tiles(const CutMatrix matrix, const pruning::Magnitude<Word> magnitude, const Destination result) {
  for (i64 piece = thread_in_grid(); piece < matrix.pieces; piece += threads_in_grid()) {
    const i64 top = piece / matrix.pieces_across * matrix.group_size;
    const i64 left = piece % matrix.pieces_across * matrix.group_size;
    matrix.group_size == 4 ? prune_tile<4>(matrix, magnitude, result, top, left)
                           : prune_tile<2>(matrix, magnitude, result, top, left);
  }
}

}  // namespace sievemm::kernels
