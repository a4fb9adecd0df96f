#include "cuda/runtime/tensor_map.hpp"

#include <array>

#include "core/arithmetic.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {
namespace {

constexpr std::int64_t kPitchLimit = std::int64_t{1} << 40;

}  // namespace

bool is_mappable(Strided<const void> matrix, int element_bytes, std::int64_t rows) {
  if (matrix.column_stride != 1 || reinterpret_cast<std::uintptr_t>(matrix.data) % kMapAlignment != 0) return false;
  const std::int64_t pitch = matrix.row_stride * element_bytes;
  return rows == 1 || (pitch > 0 && pitch < kPitchLimit && pitch % kMapAlignment == 0);
}

kernels::TensorMap map_in_atoms(Strided<const void> matrix, int element_bytes, std::int64_t rows, std::int64_t columns,
                                int box_rows, int box_bytes) {
  const std::array sizes{static_cast<std::uint64_t>(columns), static_cast<std::uint64_t>(rows)};
  const auto pitch = static_cast<std::uint64_t>(rows > 1 ? matrix.row_stride * element_bytes
                                                         : round_up(columns * element_bytes, kMapAlignment));
  const std::array<std::uint32_t, 2> box{static_cast<std::uint32_t>(box_bytes / element_bytes),
                                         static_cast<std::uint32_t>(box_rows)};
  const std::array<std::uint32_t, 2> steps{1, 1};
  const auto type = std::array{cu::kMapUint8, cu::kMapUint16, cu::kMapUint32}.at(element_bytes / 2);
  const auto swizzle = std::array{cu::kMapSwizzle32, cu::kMapSwizzle64, cu::kMapSwizzle128}.at(box_bytes / 64);
  kernels::TensorMap map{};
  check(driver().cuTensorMapEncodeTiled(&map, type, 2, matrix.data, sizes.data(), &pitch, box.data(), steps.data(),
                                        cu::kMapNoInterleave, swizzle, cu::kMapPromote128, cu::kMapFillZeros),
        "describe an operand to TMA");
  return map;
}

}  // namespace sievemm::gpu
