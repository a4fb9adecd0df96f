// The CPU's gather layout. W is cut into bands of rows and chunks of columns. In a band's part of a chunk, the rows
// are sorted by their count of nonzeros and taken 16 at a time, so that those of a group are about equally long and
// go in step. With groups of 2 in place of 16:
//
//     a . . .      groups   rows 1 3, 3 steps     rows 0 and none, 1 step
//     b c . d      places   1 2  2 3  4 0         1 0        a column's place in its chunk, from 1
//     . . . .      values   b e  c f  d 0         a 0
//     . e f .
//
// Shorter rows are padded with zeros at place 0, where X is given a zero too.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/kernels/micro_kernel.hpp"
#include "cpu/operands.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm::cpu_backend {

struct Bands {
  /// What the bands before one hold.
  struct Start {
    std::int64_t groups = 0;
    std::int64_t steps = 0;
  };

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t nonzeros = 0;
  std::int64_t band_rows = 0;  ///< a group that lacks rows names this one, past the last
  std::int64_t chunk_columns = 0;
  std::vector<Start> starts;     ///< [bands + 1]
  std::vector<RowGroup> groups;  ///< a band's come by rising chunk, and none has more than kExactTerms steps
  Tensor places;                 ///< u16 [steps, 16]
  Tensor values;                 ///< [steps, 16], then kValuePadding bytes

  std::int64_t count() const { return std::ssize(starts) - 1; }
  DType dtype() const { return values.dtype; }
  std::int64_t bytes() const;
  Range rows_of(std::int64_t band) const { return Range{0, rows}.piece(band * band_rows, band_rows); }

  /// The groups from `first` to before `end`.
  GatherRun run(Start first, std::int64_t end) const;
};

/// About what the Bands of such a matrix hold, if its nonzeros are spread evenly.
std::int64_t band_bytes(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t nonzeros);

/// Packs a host matrix of an operand type. From CSR, that takes time and memory only for its rows and entries.
Bands pack_bands(const Matrix& matrix);

/// Writes every element to row-major memory without gaps.
void expand_bands(const Bands& w, void* dense);

}  // namespace sievemm::cpu_backend
