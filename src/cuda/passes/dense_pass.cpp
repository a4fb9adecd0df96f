#include "cuda/passes/dense_pass.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/runtime/allocation.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu {

std::string instance(std::string_view kernel, DType dtype) {
  return fmt::format("sievemm::kernels::{}<sievemm::kernels::u{}>", kernel, std::max(bit_width(dtype), 8));
}

kernels::CutMatrix cut(const TensorView& matrix, Pattern pattern, int piece_rows, int piece_columns) {
  const std::int64_t across = ceil_div(matrix.shape[1], piece_columns);
  return {.data = matrix.data,
          .row_stride = matrix.strides[0],
          .column_stride = matrix.strides[1],
          .rows = matrix.shape[0],
          .columns = matrix.shape[1],
          .pieces_across = across,
          .pieces = across * ceil_div(matrix.shape[0], piece_rows),
          .element_bits = bit_width(matrix.dtype),
          .group_size = group_size(pattern)};
}

LaunchShape threads_for(std::int64_t items, Device device) {
  constexpr int kBlocksPerMultiprocessor = 24;
  const std::int64_t most = std::int64_t{properties(device).multiprocessors} * kBlocksPerMultiprocessor;
  return {.grid = {std::min(ceil_div(items, kernels::kPatternThreads), most), 1, 1},
          .threads = kernels::kPatternThreads};
}

kernels::Census take_census(Device device, Stream stream, const std::function<void(void* census)>& launch) {
  kernels::Census census{};
  const DeviceScope scope(device, stream);
  const StreamMemory tally(sizeof census, device, stream);
  check(driver().cuMemsetD8Async(tally.data(), 0, sizeof census, stream), "clear memory");
  launch(tally.data());
  copy({tally.data(), DType::u8, {sizeof census}, device}, {&census, DType::u8, {sizeof census}}, stream);
  return census;
}

}  // namespace sievemm::gpu
