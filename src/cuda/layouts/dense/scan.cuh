#pragma once

#include "cuda/device/passes/grid.cuh"
#include "cuda/device/passes/runs.cuh"

namespace sievemm::kernels {

/// Adds a matrix's nonzeros to `census`, and copies it to `result` with +0 for each zero. Either may be null. A piece
/// is a run of kRunColumns.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    scan_dense(const CutMatrix matrix, const Word nonzero_bits, Word* result, Census* census) {
  u32 nonzeros = 0;
  PieceWalk at(matrix, 1, kRunColumns<Word>, thread_in_grid(), threads_in_grid());
  for (; at.row() < matrix.rows; at.advance()) {
    auto run = Run<Word, kRunColumns<Word>>::load(matrix, at.row(), at.column());
#pragma unroll
    for (Word& word : run.words) {
      if ((word & nonzero_bits) == 0) word = 0;
      nonzeros += word != 0 ? 1 : 0;
    }
    if (result != nullptr) run.store(result, matrix, at.row(), at.column());
  }
  if (census != nullptr) count_in(*census, nonzeros);
}

}  // namespace sievemm::kernels
