// The product for scales that span more than X's type does. It is far slower than the tensor cores, and takes the same
// tiles. A block takes 64 rows and 8 tokens, and each thread sums the weights that a tile gives it.
#pragma once

#include "cuda/device/epilogue/epilogue.cuh"
#include "cuda/layouts/quantized/scales.cuh"
#include "cuda/layouts/quantized/tile_codec.hpp"

namespace sievemm::kernels {

template <Code kCode>
__device__ float value_of_code(u32 code) {
  if constexpr (kCode == Code::int4) return static_cast<float>(code) - 8;
  if constexpr (kCode == Code::int8) return ptx::widen<Type::s8>(code);
  if constexpr (kCode == Code::e4m3) return ptx::widen<Type::e4m3>(code);
  return ptx::widen<Type::f16>(code >> 3 << 15 | (code & 7) << 9) * 0x1p14F;
}

template <Operands kOperands>
__global__ void __launch_bounds__(kWarpgroupThreads)
    quantized_matmul_in_f64(const __grid_constant__ Output output, const __grid_constant__ TiledMatrix w,
                            const __grid_constant__ StridedMatrix x, const double matrix_scale) {
  constexpr int kTokens = 8;
  constexpr Quantization kHow = kOperands.quantization;
  constexpr quantized::Format kFormat{kOperands.layout, kHow};
  const u32 row_tile = blockIdx.x % w.row_tiles;
  const u32 first_token = blockIdx.x / w.row_tiles * kTokens;
  const u32 own_row = row_tile * kWarpgroupRows + threadIdx.x / 4 * 2;
  const quantized::TableRows<kOperands> table(w, own_row);

  double sums[2][kTokens] = {};
  for (u32 left = 0; left < w.columns; left += kFormat.columns()) {
    const auto zero_point = [&](int row, int column) {
      return table.zero_point(table.group_of(left + column), row % 2);
    };
    const auto add = [&](int row, int column, u32 code) {
      if (left + column >= w.columns) return;
      const double scale = ptx::widen<kHow.scale_type>(table.scale(table.group_of(left + column), row % 2));
      const double weight = scale * (value_of_code<kHow.code>(code) - ptx::widen<Type::s8>(zero_point(row, column)));
      const u16* elements = static_cast<const u16*>(x.data) + (left + column) * x.row_stride;
#pragma unroll
      for (u32 token = 0; token < kTokens; ++token) {
        const u16 element = elements[min(first_token + token, output.tokens - 1) * x.token_stride];
        sums[row % 2][token] += weight * ptx::widen<kOperands.x>(element);
      }
    };
    const u64 tile = u64{row_tile} * w.column_tiles + left / kFormat.columns();
    const u64 offset = kFormat.is_bitmap() ? w.offsets[tile] : tile * kFormat.fixed_bytes();
    const auto bytes = static_cast<u32>(kFormat.is_bitmap() ? w.offsets[tile + 1] - offset : 0);
    quantized::read_codes(kFormat, w.tiles + offset, bytes, static_cast<int>(threadIdx.x), zero_point, add);
  }

  // Four threads share two rows, and each finishes two of the tokens.
  u32 totals[4] = {};
  for (u32 i = 0; i < 2 * kTokens; ++i) {
    double sum = sums[i / kTokens][i % kTokens];
    sum += from_lane(lane_index() ^ 1, sum);
    sum += from_lane(lane_index() ^ 2, sum);
    if (i % kTokens / 2 == threadIdx.x % 4)
      totals[i / kTokens * 2 + i % 2] = __float_as_uint(static_cast<float>(sum * matrix_scale));
  }
  uint4 chunk{totals[0], totals[1], totals[2], totals[3]};
  Scaling({output}, own_row).apply<Accumulators<false, 1>>(&chunk, first_token);
  const Patch<2> patch({output}, own_row, first_token + threadIdx.x % 4 * 2);
  uint2 bits[2];
  Results<1>(&chunk).finish(output, patch, bits);
  patch.store(output, bits);
}

}  // namespace sievemm::kernels
