#include "cuda/runtime/tensor_map.hpp"

#include <array>

#include "core/arithmetic.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {
namespace {

constexpr std::int64_t kPitchLimit = std::int64_t{1} << 40;

/// One past the columns.
struct Dimension {
  std::int64_t size;
  std::int64_t box;
  std::int64_t rows_apart;
};

kernels::TensorMap map_of(Strided<const void> matrix, int element_bytes, std::int64_t rows, std::int64_t columns,
                          int box_bytes, std::initializer_list<Dimension> dimensions) {
  const std::int64_t pitch =
      rows > 1 ? matrix.row_stride * element_bytes : round_up(columns * element_bytes, kMapAlignment);
  std::array<std::uint64_t, 4> sizes{static_cast<std::uint64_t>(columns)};
  std::array<std::uint32_t, 4> box{static_cast<std::uint32_t>(box_bytes / element_bytes)};
  std::array<std::uint64_t, 3> strides{};
  unsigned rank = 1;
  for (const Dimension& dimension : dimensions) {
    strides.at(rank - 1) = dimension.rows_apart * pitch;
    sizes.at(rank) = dimension.size;
    box.at(rank++) = static_cast<std::uint32_t>(dimension.box);
  }
  const std::array<std::uint32_t, 4> steps{1, 1, 1, 1};
  const auto type = std::array{cu::kMapUint8, cu::kMapUint16, cu::kMapUint32}.at(element_bytes / 2);
  const auto swizzle = std::array{cu::kMapSwizzle32, cu::kMapSwizzle64, cu::kMapSwizzle128}.at(box_bytes / 64);
  kernels::TensorMap map{};
  check(driver().cuTensorMapEncodeTiled(&map, type, rank, matrix.data, sizes.data(), strides.data(), box.data(),
                                        steps.data(), cu::kMapNoInterleave, swizzle, cu::kMapPromote128,
                                        cu::kMapFillZeros),
        "describe an operand to TMA");
  return map;
}

}  // namespace

bool is_mappable(Strided<const void> matrix, int element_bytes, std::int64_t rows) {
  if (matrix.column_stride != 1 || reinterpret_cast<std::uintptr_t>(matrix.data) % kMapAlignment != 0) return false;
  const std::int64_t pitch = matrix.row_stride * element_bytes;
  return rows == 1 || (pitch > 0 && pitch < kPitchLimit && pitch % kMapAlignment == 0);
}

kernels::TensorMap map_in_atoms(Strided<const void> matrix, int element_bytes, std::int64_t rows, std::int64_t columns,
                                int box_rows, int box_bytes) {
  return map_of(matrix, element_bytes, rows, columns, box_bytes, {{rows, box_rows, 1}});
}

kernels::TensorMap map_in_strips(Strided<const void> matrix, int element_bytes, std::int64_t rows, std::int64_t columns,
                                 int box_rows) {
  const auto map = [&](std::initializer_list<Dimension> dimensions) {
    return map_of(matrix, element_bytes, rows, columns, kernels::kSwizzleBytes, dimensions);
  };
  if (box_rows % 16 != 0) return map({{1, 1, 1}, {1, 1, 1}, {rows, box_rows, 1}});
  return map({{8, 8, 2}, {2, 2, 1}, {rows / 16, box_rows / 16, 16}});
}

}  // namespace sievemm::gpu
