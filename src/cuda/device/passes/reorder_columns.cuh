#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/device/ptx/barrier.cuh"

namespace sievemm::kernels {

/// Copies a 16-bit X into rows `pitch` apart, with each token's columns in the order of the matrix that multiplies it:
/// one of the groups', or else `only`. Under PDL the product behind it starts at once, and loads its weights meanwhile.
/// The grid's y shares out a matrix's tokens, and its z the matrices.
__global__ void reorder_columns(const StridedMatrix x, const __grid_constant__ Groups groups,
                                const __grid_constant__ TiledMatrix only, u16* destination, const i64 pitch) {
  if constexpr (ptx::kHasPdl) ptx::allow_next_launch();
  const u32 column = min(blockIdx.x * blockDim.x + threadIdx.x, only.columns - 1);
  for (u32 matrix = blockIdx.z; matrix < groups.count; matrix += gridDim.z) {
    const TiledMatrix& w = groups.matrices == nullptr ? only : static_cast<const TiledMatrix*>(groups.matrices)[matrix];
    const u32 from = w.table.order == 0 ? column : reinterpret_cast<const u32*>(w.tiles + w.table.order)[column];
    const u16* source = static_cast<const u16*>(x.data) + from * x.row_stride;
    if constexpr (ptx::kHasPdl) ptx::wait_for_previous_launch();
    const u32 end = groups.end_of(matrix);
#pragma unroll 4
    for (u32 token = (matrix == 0 ? 0 : groups.end_of(matrix - 1)) + blockIdx.y; token < end; token += gridDim.y) {
      destination[token * pitch + column] = source[(token - matrix * groups.x_lag) * x.token_stride];
    }
  }
}

}  // namespace sievemm::kernels
