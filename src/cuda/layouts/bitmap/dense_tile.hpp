#pragma once

#include "cuda/layouts/bitmap/tile.hpp"

namespace sievemm::kernels {

/// Word is the unsigned integer of the elements' size. Strides count elements.
template <class Word>
struct DenseMatrix {
  const Word* elements;
  i64 row_stride;
  i64 column_stride;
  u32 rows;
  u32 columns;
  Word nonzero_bits;  ///< an element without any of them is a zero
};

/// One tile of a DenseMatrix, as runs.hpp reads it. Past the matrix's edge it is zero.
template <class Word>
class DenseTile {
 public:
  constexpr DenseTile(const DenseMatrix<Word>& matrix, u32 row_tile, u32 column_tile)
      : matrix_(matrix),
        top_(row_tile * bitmap::kTileRows),
        left_(column_tile * bitmap::Format{sizeof(Word)}.columns()) {}

  constexpr Word operator()(int row, int column) const {
    const u32 r = top_ + row;
    const u32 c = left_ + column;
    if (r >= matrix_.rows || c >= matrix_.columns) return 0;
    const Word element = matrix_.elements[r * matrix_.row_stride + c * matrix_.column_stride];
    return (element & matrix_.nonzero_bits) != 0 ? element : 0;
  }

 private:
  DenseMatrix<Word> matrix_;
  u32 top_;
  u32 left_;
};

}  // namespace sievemm::kernels
