#include "cuda/passes/strided_copy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/device/passes/strided_copy_arguments.hpp"

namespace sievemm::gpu {

StridedCopy::StridedCopy(Device device, int element_bytes) : kernel_(device, source(element_bytes)) {}

KernelSource StridedCopy::source(int element_bytes) {
  return {"cuda/device/passes/strided_copy.cuh",
          fmt::format("sievemm::kernels::strided_copy<sievemm::kernels::u{}>", element_bytes * 8)};
}

void StridedCopy::operator()(Strided<const void> matrix, std::int64_t rows, std::int64_t columns, void* destination,
                             std::int64_t pitch, Stream stream) const {
  using Arguments = kernels::StridedCopyArguments;
  constexpr std::int64_t kMaxBlocks = 1 << 16;
  const std::int64_t tiles = ceil_div(rows, Arguments::kTile) * ceil_div(columns, Arguments::kTile);
  if (tiles == 0) return;
  kernel_.launch({.grid = {std::min(tiles, kMaxBlocks), 1, 1}, .threads = Arguments::kThreads}, stream,
                 Arguments{.source = matrix.data,
                           .row_stride = matrix.row_stride,
                           .column_stride = matrix.column_stride,
                           .rows = rows,
                           .columns = columns,
                           .destination = destination,
                           .pitch = pitch});
}

}  // namespace sievemm::gpu
