#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/device/ptx/barrier.cuh"

namespace sievemm::kernels {

/// Copies a 16-bit X into rows `pitch` apart, with its columns in W's order. Under PDL the product behind it starts at
/// once, and loads its weights meanwhile. The grid's y shares out the tokens.
__global__ void reorder_columns(const StridedMatrix x, const u32 tokens, const u32 columns, const u32* order,
                                u16* destination, const i64 pitch) {
  if constexpr (ptx::kHasPdl) ptx::allow_next_launch();
  const u32 column = blockIdx.x * blockDim.x + threadIdx.x;
  const u16* source = static_cast<const u16*>(x.data) + order[min(column, columns - 1)] * x.row_stride;
  if constexpr (ptx::kHasPdl) ptx::wait_for_previous_launch();
  if (column >= columns) return;
#pragma unroll 4
  for (u32 token = blockIdx.y; token < tokens; token += gridDim.y) {
    destination[token * pitch + column] = source[token * x.token_stride];
  }
}

}  // namespace sievemm::kernels
