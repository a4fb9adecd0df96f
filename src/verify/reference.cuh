// The verifier's kernels. They use no tensor core and no part of a product kernel, and run on any GPU.
#pragma once

#include "verify/launch.hpp"

namespace sievemm::verifier {

/// Tokens or rows of W, by columns. The odd pitch puts the same column of neighbouring rows in different banks.
using Tile = double[kTileSide][kTileDepth + 1];

/// Fills a tile from (first_row, first_column) on, with zeros past the edges. Returns the largest integer_size() met.
__device__ inline float load_tile(Tile& tile, const Rows& source, Index first_row, Index rows, Index first_column,
                                  Index columns) {
  constexpr int kRowsAtOnce = kThreads / kTileDepth;
  constexpr int kPasses = kTileSide / kRowsAtOnce;
  const int column = threadIdx.x % kTileDepth;
  const int own_row = threadIdx.x / kTileDepth;
  // Loads stop at the edges instead of branching, and come before all decoding, so that they wait side by side.
  unsigned patterns[kPasses];
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    patterns[pass] = source.fetch(min(first_row + (pass * kRowsAtOnce + own_row), rows - 1),
                                  min(first_column + column, columns - 1));
  }
  float largest = 0;
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int row = pass * kRowsAtOnce + own_row;
    const bool inside = first_row + row < rows && first_column + column < columns;
    const double value = source.format.decode(inside ? patterns[pass] : 0);
    tile[row][column] = value;
    largest = fmaxf(largest, static_cast<float>(integer_size(value)));
  }
  return largest;
}

/// Floats without a sign are ordered like their bits. Looking first spares nearly all threads the atomic.
__device__ inline void raise_to(float& largest, float size) {
  if (size > largest) atomicMax(reinterpret_cast<int*>(&largest), with_bits_of<int>(size));
}

__device__ inline void add_product(Sums& sums, double w, double w_size, double x, double x_size) {
  if (w != 0) {
    sums.value += w * x;
    sums.magnitudes += w_size * x_size;
  }
  sums.squares += (w_size * w_size) * (x_size * x_size);
}

__device__ inline int count_nonzeros(const double (&row)[kTileDepth + 1]) {
  int count = 0;
#pragma unroll 4
  for (int column = 0; column < kTileDepth; ++column) count += row[column] != 0 ? 1 : 0;
  return count;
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
  IntegerSizes sizes{};
  const bool counts_a_row = first_token == 0 && threadIdx.x < kTileSide && first_row + threadIdx.x < job.rows;
  Index nonzeros = 0;
  for (Index first_column = 0; first_column < job.k; first_column += kTileDepth) {
    sizes.w = fmaxf(sizes.w, load_tile(w_tile, job.w, first_row, job.rows, first_column, job.k));
    sizes.x = fmaxf(sizes.x, load_tile(x_tile, job.x, first_token, job.tokens, first_column, job.k));
    __syncthreads();
    if (counts_a_row) nonzeros += count_nonzeros(w_tile[threadIdx.x]);
#pragma unroll 2
    for (int column = 0; column < kTileDepth; ++column) {
#pragma unroll
      for (int r = 0; r < kEach; ++r) {
        const double w = w_tile[own_row + r * kLanes][column];
#pragma unroll
        for (int t = 0; t < kEach; ++t) {
          const double x = x_tile[own_token + t * kLanes][column];
          add_product(sums[r][t], w, weight_in_bounds(w, job.w.format), x, weight_in_bounds(x, job.x.format));
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int r = 0; r < kEach; ++r) {
    const Index row = first_row + (own_row + r * kLanes);
    if (row >= job.rows) continue;
#pragma unroll
    for (int t = 0; t < kEach; ++t) {
      const Index token = first_token + (own_token + t * kLanes);
      if (token < job.tokens) job.sums[token * job.m + row] = sums[r][t];
    }
  }
  if (counts_a_row) job.nonzeros[first_row + threadIdx.x] = static_cast<float>(nonzeros);
  raise_to(job.sizes->w, sizes.w);
  raise_to(job.sizes->x, sizes.x);
}

/// Each block leaves the tally of its share of the outputs, and its share of the sample.
__global__ void __launch_bounds__(kThreads) judge_outputs(const JudgeArguments job) {
  __shared__ Tally tallies[kThreads];
  Tally own{};
  const Index step = Index{gridDim.x} * kThreads;
  const Index first = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (first < sample_size(job.outputs)) job.sample[first] = sampled_facts(job.rule, job.y, first, job.outputs);
  for (Index index = first; index < job.outputs; index += step) own.add(job.rule, job.y, index);
  tallies[threadIdx.x] = own;
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) tallies[threadIdx.x].merge(tallies[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) job.tallies[blockIdx.x] = tallies[0];
}

}  // namespace sievemm::verifier
