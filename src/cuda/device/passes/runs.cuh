// Neighbours in a row of a dense matrix. They move as vectors where they are whole, without gaps and aligned, and
// otherwise one by one.
#pragma once

#include "cuda/device/passes/pattern_arguments.hpp"

namespace sievemm::kernels {

/// The first element of every `step`-th piece from number `first` on. Only the constructor divides.
class PieceWalk {
 public:
  __device__ PieceWalk(const CutMatrix& matrix, int piece_rows, int piece_columns, i64 first, i64 step)
      : row_(first / matrix.pieces_across * piece_rows),
        column_(first % matrix.pieces_across * piece_columns),
        down_(step / matrix.pieces_across * piece_rows),
        right_(step % matrix.pieces_across * piece_columns),
        width_(matrix.pieces_across * piece_columns),
        piece_rows_(piece_rows) {}

  __device__ i64 row() const { return row_; }
  __device__ i64 column() const { return column_; }

  __device__ void advance() {
    row_ += down_;
    column_ += right_;
    if (column_ < width_) return;
    row_ += piece_rows_;
    column_ -= width_;
  }

 private:
  i64 row_;
  i64 column_;
  i64 down_;
  i64 right_;
  i64 width_;
  int piece_rows_;
};

/// For a whole warp.
inline __device__ void count_in(Census& census, u32 nonzeros) {
  const u32 total = __reduce_add_sync(~0U, nonzeros);
  if (threadIdx.x % kWarpThreads == 0) atomicAdd(&census.nonzeros, total);
}

template <int kBytes>
__device__ auto widest_vector() {
  if constexpr (kBytes >= 16) {
    return uint4{};
  } else if constexpr (kBytes == 8) {
    return uint2{};
  } else if constexpr (kBytes == 4) {
    return u32{};
  } else {
    return u16{};
  }
}

template <class Word>
__device__ Word load_element(const CutMatrix& matrix, i64 offset) {
  const auto* words = static_cast<const Word*>(matrix.data);
  if (sizeof(Word) > 1 || matrix.element_bits == 8) return words[offset];
  const i64 bit = offset * matrix.element_bits;
  const int shift = static_cast<int>(bit & 7);
  u32 bits = words[bit >> 3];
  if (shift + matrix.element_bits > 8) bits |= words[(bit >> 3) + 1] << 8;
  return bits >> shift & ((1U << matrix.element_bits) - 1);
}

/// An element that is narrower than a byte gets a whole Word here.
template <class Word, int kCount>
struct Run {
  static constexpr int kBytes = kCount * sizeof(Word);
  using Vector = decltype(widest_vector<kBytes>());
  static constexpr int kVectors = kBytes / sizeof(Vector);

  Word words[kCount];

  static __device__ bool is_aligned(const Word* first) { return reinterpret_cast<u64>(first) % sizeof(Vector) == 0; }

  /// What lies outside the matrix is zero.
  static __device__ Run load(const CutMatrix& matrix, i64 row, i64 column) {
    Run run = {};
    if (row >= matrix.rows) return run;
    const Word* first = static_cast<const Word*>(matrix.data) + row * matrix.row_stride + column;
    const bool whole_words = sizeof(Word) > 1 || matrix.element_bits == 8;
    if (whole_words && matrix.column_stride == 1 && column + kCount <= matrix.columns && is_aligned(first)) {
      Vector vectors[kVectors];
      for (int i = 0; i < kVectors; ++i) vectors[i] = reinterpret_cast<const Vector*>(first)[i];
      memcpy(run.words, vectors, kBytes);
      return run;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const i64 offset = row * matrix.row_stride + (column + i) * matrix.column_stride;
      if (column + i < matrix.columns) run.words[i] = load_element<Word>(matrix, offset);
    }
    return run;
  }

  /// `result` has the shape of `matrix`, in rows without gaps.
  __device__ void store(Word* result, const CutMatrix& matrix, i64 row, i64 column) const {
    store({result, matrix.columns, 1}, matrix, row, column);
  }

  /// What lies outside is dropped.
  __device__ void store(const Destination& result, const CutMatrix& matrix, i64 row, i64 column) const {
    if (row >= matrix.rows) return;
    Word* first = static_cast<Word*>(result.data) + row * result.row_stride + column * result.column_stride;
    if (result.column_stride == 1 && column + kCount <= matrix.columns && is_aligned(first)) {
      Vector vectors[kVectors];
      memcpy(vectors, words, kBytes);
      for (int i = 0; i < kVectors; ++i) reinterpret_cast<Vector*>(first)[i] = vectors[i];
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (column + i < matrix.columns) first[i * result.column_stride] = words[i];
    }
  }
};

}  // namespace sievemm::kernels
