// What the kernels that prune to a pattern, check it and compress it share with the host.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels {

constexpr int kPatternThreads = 256;

/// The columns that a thread strips or checks at once: whole groups of either pattern, and at least 16 bytes.
template <class Word>
constexpr int kRunColumns = sizeof(Word) < 4 ? 16 / sizeof(Word) : 4;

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
};

/// What packing finds on its way.
struct Census {
  unsigned long long nonzeros;
  u64 violates_pattern;
  unsigned long long violating_tiles;
};

struct ViolatingGroup {
  i64 row;
  i64 column;
  int nonzeros;
};

}  // namespace sievemm::kernels
