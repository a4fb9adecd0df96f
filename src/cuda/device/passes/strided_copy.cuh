#pragma once

#include "cuda/device/passes/strided_copy_arguments.hpp"

namespace sievemm::kernels {

/// Square tiles pass through shared memory, so that a column-major source is read as well as a row-major one.
template <class Word>
__global__ void __launch_bounds__(StridedCopyArguments::kThreads) strided_copy(const StridedCopyArguments job) {
  constexpr int kTile = StridedCopyArguments::kTile;
  constexpr int kLinesAtOnce = StridedCopyArguments::kThreads / kTile;
  __shared__ Word tile[kTile][kTile + 1];

  const auto* source = static_cast<const Word*>(job.source);
  auto* destination = static_cast<Word*>(job.destination);
  const int lane = static_cast<int>(threadIdx.x % kTile);
  const int first_line = static_cast<int>(threadIdx.x / kTile);
  const bool down_columns = job.row_stride == 1;
  const i64 tiles_across = (job.columns + kTile - 1) / kTile;

  for (i64 index = blockIdx.x; index / tiles_across * kTile < job.rows; index += gridDim.x) {
    const i64 top = index / tiles_across * kTile;
    const i64 left = index % tiles_across * kTile;
    for (int line = first_line; line < kTile; line += kLinesAtOnce) {
      const int row = down_columns ? lane : line;
      const int column = down_columns ? line : lane;
      if (top + row < job.rows && left + column < job.columns) {
        tile[row][column] = source[(top + row) * job.row_stride + (left + column) * job.column_stride];
      }
    }
    __syncthreads();
    for (int row = first_line; row < kTile; row += kLinesAtOnce) {
      if (top + row < job.rows && left + lane < job.columns) {
        destination[(top + row) * job.pitch + left + lane] = tile[row][lane];
      }
    }
    __syncthreads();
  }
}

}  // namespace sievemm::kernels
