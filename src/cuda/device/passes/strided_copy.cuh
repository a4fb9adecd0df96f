#pragma once

#include "cuda/device/passes/runs.cuh"
#include "cuda/device/ptx/barrier.cuh"

namespace sievemm::kernels {

/// A piece is a square tile. It passes through shared memory, so that a column-major source is read in vectors too.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads) strided_copy(const CutMatrix source, const Destination result) {
  constexpr int kTile = copied_tile(sizeof(Word));
  constexpr int kCount = 16 / sizeof(Word);
  constexpr int kLineRuns = kTile / kCount;
  __shared__ Word tile[kTile][kTile + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
  if constexpr (ptx::kHasPdl) {
    ptx::allow_next_launch();
    ptx::wait_for_previous_launch();
  }
  const bool down_columns = source.row_stride == 1;
  const CutMatrix lines = down_columns ? source.transposed() : source;

  for (PieceWalk at(source, kTile, kTile, blockIdx.x, gridDim.x); at.row() < source.rows; at.advance()) {
    const i64 first_line = down_columns ? at.column() : at.row();
    const i64 start = down_columns ? at.row() : at.column();
#pragma unroll
    for (int turn = 0; turn < kTile * kLineRuns; turn += kPatternThreads) {
      const u32 line = (turn + threadIdx.x) / kLineRuns;
      const u32 first = threadIdx.x % kLineRuns * kCount;
      const auto run = Run<Word, kCount>::load(lines, first_line + line, start + first);
#pragma unroll
      for (int i = 0; i < kCount; ++i) (down_columns ? tile[first + i][line] : tile[line][first + i]) = run.words[i];
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < kTile * kLineRuns; turn += kPatternThreads) {
      const u32 row = (turn + threadIdx.x) / kLineRuns;
      const u32 first = threadIdx.x % kLineRuns * kCount;
      Run<Word, kCount> run;
#pragma unroll
      for (int i = 0; i < kCount; ++i) run.words[i] = tile[row][first + i];
      run.store(result, source, at.row() + row, at.column() + first);
    }
    __syncthreads();
  }
}

}  // namespace sievemm::kernels
