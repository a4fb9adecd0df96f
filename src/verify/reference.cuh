// The verifier's kernels. They use no tensor core and no part of a product kernel, and run on any GPU.
#pragma once

#include "verify/launch.hpp"

namespace sievemm::verifier {

/// Tokens or rows of W, by columns. The odd pitch puts the same column of neighbouring rows in different banks.
using Tile = double[kTileSide][kTileDepth + 1];

/// Fills a tile from (first_row, first_column) on, with zeros past the edges. Returns whether it met a fraction.
__device__ inline bool load_tile(Tile& tile, const Rows& source, Index first_row, Index rows, Index first_column,
                                 Index columns) {
  constexpr int kRowsAtOnce = kThreads / kTileDepth;
  const int column = threadIdx.x % kTileDepth;
  bool fraction = false;
#pragma unroll
  for (int pass = 0; pass < kTileSide / kRowsAtOnce; ++pass) {
    const int row = pass * kRowsAtOnce + threadIdx.x / kTileDepth;
    const bool inside = first_row + row < rows && first_column + column < columns;
    const double value = inside ? source.at(first_row + row, first_column + column) : 0.0;
    tile[row][column] = value;
    fraction |= has_fraction(value);
  }
  return fraction;
}

/// A block sums a tile of outputs. A thread takes kEach tokens by kEach rows of it, kLanes apart, so that each value
/// it reads from shared memory feeds 3 * kEach multiplications.
__global__ void __launch_bounds__(kThreads) sum_products(const SumArguments job) {
  constexpr int kLanes = 16;
  constexpr int kEach = kTileSide / kLanes;
  static_assert(kLanes * kLanes == kThreads);
  __shared__ Tile w_tile;
  __shared__ Tile x_tile;

  const Index row_tiles = (job.rows + kTileSide - 1) / kTileSide;
  const Index first_row = blockIdx.x % row_tiles * kTileSide;
  const Index first_token = blockIdx.x / row_tiles * kTileSide;
  const int own_row = threadIdx.x % kLanes;
  const int own_token = threadIdx.x / kLanes;

  Sums sums[kEach][kEach] = {};
  bool fraction = false;
  for (Index first_column = 0; first_column < job.k; first_column += kTileDepth) {
    fraction |= load_tile(w_tile, job.w, first_row, job.rows, first_column, job.k);
    fraction |= load_tile(x_tile, job.x, first_token, job.tokens, first_column, job.k);
    __syncthreads();
#pragma unroll 2
    for (int column = 0; column < kTileDepth; ++column) {
#pragma unroll
      for (int r = 0; r < kEach; ++r) {
        const double w = w_tile[own_row + r * kLanes][column];
#pragma unroll
        for (int t = 0; t < kEach; ++t) sums[r][t].add(w, x_tile[own_token + t * kLanes][column]);
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int r = 0; r < kEach; ++r) {
    const Index row = first_row + (own_row + r * kLanes);
    if (row >= job.rows) continue;
    const double bias = job.bias.data != nullptr ? job.bias.at(0, job.first_output + row) : 0.0;
    fraction |= has_fraction(bias);
#pragma unroll
    for (int t = 0; t < kEach; ++t) {
      const Index token = first_token + (own_token + t * kLanes);
      sums[r][t].add(bias, 1);
      if (token < job.tokens) job.sums[token * job.m + job.first_output + row] = sums[r][t];
    }
  }
  if (fraction) *job.met_fraction = 1;
}

/// Each block leaves the tally of its share of the outputs.
__global__ void __launch_bounds__(kThreads) judge_outputs(const JudgeArguments job) {
  __shared__ Tally tallies[kThreads];
  Tally own{};
  const Index step = Index{gridDim.x} * kThreads;
  for (Index index = Index{blockIdx.x} * kThreads + threadIdx.x; index < job.outputs; index += step) {
    own.add(job.rule, job.sums[index], job.y.format, job.y.at(index / job.m, index % job.m), index);
  }
  tallies[threadIdx.x] = own;
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) tallies[threadIdx.x].merge(tallies[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) job.tallies[blockIdx.x] = tallies[0];
}

}  // namespace sievemm::verifier
