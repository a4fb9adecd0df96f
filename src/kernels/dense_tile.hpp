#pragma once

#include "kernels/bitmap_tile.hpp"

namespace sievemm::kernels {

/// A dense 16-bit matrix, with strides in elements.
struct DenseMatrix {
  const u16* elements;
  i64 row_stride;
  i64 column_stride;
  u32 rows;
  u32 columns;
};

/// One tile of a DenseMatrix, as bitmap::count_run and write_run read it. Past the matrix's edge it is zero.
class DenseTile {
 public:
  constexpr DenseTile(const DenseMatrix& matrix, u32 row_tile, u32 column_tile)
      : matrix_(matrix), top_(row_tile * bitmap::kTileRows), left_(column_tile * bitmap::kTileColumns) {}

  constexpr u16 operator()(int row, int column) const {
    const u32 r = top_ + row;
    const u32 c = left_ + column;
    if (r >= matrix_.rows || c >= matrix_.columns) return 0;
    return matrix_.elements[r * matrix_.row_stride + c * matrix_.column_stride];
  }

 private:
  DenseMatrix matrix_;
  u32 top_;
  u32 left_;
};

}  // namespace sievemm::kernels
