#pragma once

#include <cstdint>

#include "core/view.hpp"
#include "cuda/device/arguments.hpp"

namespace sievemm::gpu {

/// Rows that TMA reads start at multiples of this many bytes.
constexpr std::int64_t kMapAlignment = 16;

/// Whether a tensor map can describe this matrix.
bool is_mappable(Strided<const void> matrix, int element_bytes, std::int64_t rows);

/// A map of a mappable matrix, in boxes of `box_rows` by 128 bytes that arrive swizzled for wgmma, or by 64 or 32. The
/// calling thread must have a GPU's context current.
kernels::TensorMap map_in_atoms(Strided<const void> matrix, int element_bytes, std::int64_t rows, std::int64_t columns,
                                int box_rows, int box_bytes = kernels::kSwizzleBytes);

/// The same for a dense W: see layouts/dense/sm90.cuh. If the box has whole strips of 16 rows, it brings each
/// strip's even rows before its odd ones, and the last of its four coordinates counts strips. Otherwise that counts
/// rows.
kernels::TensorMap map_in_strips(Strided<const void> matrix, int element_bytes, std::int64_t rows, std::int64_t columns,
                                 int box_rows);

/// map(rows of a box) describes the matrix.
template <class Map>
kernels::RowMaps in_boxes(std::int64_t rows, int box_rows, const Map& map) {
  const auto rest = static_cast<int>(rows % box_rows);
  return {.whole = rows >= box_rows ? map(box_rows) : kernels::TensorMap{},
          .rest = rest > 0 ? map(rest) : kernels::TensorMap{},
          .rows = static_cast<kernels::u32>(rows)};
}

}  // namespace sievemm::gpu
