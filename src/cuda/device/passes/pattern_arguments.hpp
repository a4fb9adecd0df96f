// What the kernels that pass once over a dense matrix share with the host.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels {

constexpr int kPatternThreads = 256;

/// The columns that a thread strips or checks at once: whole groups of either pattern, and at least 16 bytes.
template <class Word>
constexpr int kRunColumns = sizeof(Word) < 4 ? 16 / sizeof(Word) : 4;

/// The side of the tiles in which a matrix is copied.
constexpr int copied_tile(int element_bytes) { return element_bytes <= 2 ? 64 : 32; }

/// A dense matrix with elements, cut into the pieces that one thread or block takes. They are numbered in row order.
struct CutMatrix {
  const void* data;
  i64 row_stride;
  i64 column_stride;
  i64 rows;
  i64 columns;
  i64 pieces_across;
  i64 pieces;
  int element_bits;
  int group_size;

  /// Only for reading elements.
  constexpr CutMatrix transposed() const {
    return {data, column_stride, row_stride, columns, rows, 0, 0, element_bits, group_size};
  }
};

/// Where a pass writes a matrix of the same shape.
struct Destination {
  void* data;
  i64 row_stride;
  i64 column_stride;
};

/// What packing finds on its way.
struct Census {
  unsigned long long nonzeros;
  u64 violates_pattern;
  unsigned long long violating_tiles;
  unsigned long long strays;
};

struct ViolatingGroup {
  i64 row;
  i64 column;
  int nonzeros;
};

}  // namespace sievemm::kernels
