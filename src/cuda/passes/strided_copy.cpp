#include "cuda/passes/strided_copy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/device/passes/pattern_arguments.hpp"

namespace sievemm::gpu {

StridedCopy::StridedCopy(Device device, int element_bytes, bool pdl)
    : kernel_(device, source(element_bytes)), element_bytes_(element_bytes), pdl_(pdl) {}

KernelSource StridedCopy::source(int element_bytes) {
  return {"cuda/device/passes/strided_copy.cuh",
          fmt::format("sievemm::kernels::strided_copy<sievemm::kernels::u{}>", element_bytes * 8)};
}

void StridedCopy::operator()(Strided<const void> matrix, std::int64_t rows, std::int64_t columns, void* destination,
                             std::int64_t pitch, Stream stream) const {
  const int tile = kernels::copied_tile(element_bytes_);
  const std::int64_t tiles = ceil_div(rows, tile) * ceil_div(columns, tile);
  if (tiles == 0) return;
  const kernels::CutMatrix source{.data = matrix.data,
                                  .row_stride = matrix.row_stride,
                                  .column_stride = matrix.column_stride,
                                  .rows = rows,
                                  .columns = columns,
                                  .pieces_across = ceil_div(columns, tile),
                                  .pieces = tiles,
                                  .element_bits = 8 * element_bytes_,
                                  .group_size = 0};
  constexpr std::int64_t kMaxBlocks = 1 << 16;
  kernel_.launch({.grid = {std::min(tiles, kMaxBlocks), 1, 1}, .threads = kernels::kPatternThreads, .pdl = pdl_},
                 stream, source, kernels::Destination{destination, pitch, 1});
}

}  // namespace sievemm::gpu
