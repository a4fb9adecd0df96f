// The one walk over a matrix's nonzeros, in any stored form.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <variant>

#include "core/fail.hpp"
#include "sievemm/matrix.hpp"
#include "sparsity/elements.hpp"

namespace sievemm {

template <class E>
class Nonzeros {
 public:
  using Word = typename E::Word;

  explicit Nonzeros(const Matrix& matrix)
      : form_(matrix.form()),
        rows_(matrix.rows()),
        columns_(matrix.columns()),
        nonzero_bits_(static_cast<Word>(element_format(matrix.dtype()).nonzero_bits())) {
    if (auto* dense = std::get_if<DenseForm>(&form_)) dense->values = contiguous(dense->values);
  }

  /// Whether a walk over all rows is long enough to share among threads.
  bool is_large() const { return rows_ * columns_ > kParallelWork; }

  /// Calls `visit(column, bits)` from left to right. Zeros that a sparse form stores are skipped too.
  template <class Visit>
  void in_row(std::int64_t row, const Visit& visit) const {
    if (const auto* dense = std::get_if<DenseForm>(&form_)) {
      walk(*dense, row, visit);
    } else if (const auto* bitmask = std::get_if<BitmaskForm>(&form_)) {
      walk(*bitmask, row, visit);
    } else {
      walk(std::get<CsrForm>(form_), row, visit);
    }
  }

  /// Calls `visit(first, mask)` from left to right, with a bit for each nonzero among the 64 columns from `first`, a
  /// multiple of 64. It may skip those that have none.
  template <class Visit>
  void masks_in_row(std::int64_t row, const Visit& visit) const {
    if (const auto* dense = std::get_if<DenseForm>(&form_)) {
      for (std::int64_t first = 0; first < columns_; first += kSpan) {
        const std::int64_t count = std::min<std::int64_t>(kSpan, columns_ - first);
        visit(first, nonzero_mask(dense->values.data, row * columns_ + first, count));
      }
      return;
    }
    std::int64_t first = 0;
    std::uint64_t mask = 0;
    in_row(row, [&](std::int64_t column, Word) {
      if (column - first >= kSpan) visit(std::exchange(first, column / kSpan * kSpan), std::exchange(mask, 0));
      mask |= std::uint64_t{1} << (column - first);
    });
    visit(first, mask);
  }

 private:
  static constexpr int kSpan = 64;

  static std::int64_t offset(const TensorView& row_offsets, std::int64_t row) {
    return static_cast<std::int64_t>(Elements<64>::load(row_offsets.data, row));
  }

  /// A bit for each of up to 64 elements. A branch on each would be mispredicted half of the time.
  std::uint64_t nonzero_mask(const void* values, std::int64_t first, std::int64_t count) const {
    constexpr std::uint64_t kGatherLowBits = 0x0102040810204080;  // moves bit 0 of byte i to bit 56 + i
    std::array<std::uint8_t, kSpan> flags{};
    for (std::int64_t i = 0; i < count; ++i) flags[i] = (E::load(values, first + i) & nonzero_bits_) != 0;
    std::uint64_t mask = 0;
    for (int byte = 0; byte < kSpan / 8; ++byte) {
      mask |= Elements<64>::load(flags.data(), byte) * kGatherLowBits >> 56 << 8 * byte;
    }
    return mask;
  }

  template <class Visit>
  void walk(const DenseForm& form, std::int64_t row, const Visit& visit) const {
    const void* values = form.values.data;
    const std::int64_t start = row * columns_;
    for (std::int64_t first = 0; first < columns_; first += kSpan) {
      std::uint64_t mask = nonzero_mask(values, start + first, std::min<std::int64_t>(kSpan, columns_ - first));
      for (; mask != 0; mask &= mask - 1) {
        const std::int64_t column = first + std::countr_zero(mask);
        visit(column, E::load(values, start + column));
      }
    }
  }

  template <class Visit>
  void walk(const BitmaskForm& form, std::int64_t row, const Visit& visit) const {
    const void* values = form.values.data;
    const std::int64_t row_bytes = form.bitmask.shape[1];
    const std::uint8_t* bytes = form.bitmask.template as<std::uint8_t>() + row * row_bytes;
    std::int64_t next = offset(form.row_offsets, row);
    for (std::int64_t byte = 0; byte < row_bytes; byte += kSpan / 8) {
      std::uint64_t mask = 0;
      std::memcpy(&mask, bytes + byte, std::min<std::int64_t>(kSpan / 8, row_bytes - byte));
      for (; mask != 0; mask &= mask - 1) {
        const Word bits = E::load(values, next++);
        if ((bits & nonzero_bits_) != 0) visit(byte * 8 + std::countr_zero(mask), bits);
      }
    }
  }

  template <class Visit>
  void walk(const CsrForm& form, std::int64_t row, const Visit& visit) const {
    const std::int64_t end = row + 1 < rows_ ? offset(form.row_offsets, row + 1) : form.values.shape[0];
    for (std::int64_t entry = offset(form.row_offsets, row); entry < end; ++entry) {
      const Word bits = E::load(form.values.data, entry);
      if ((bits & nonzero_bits_) != 0) visit(std::int64_t{Elements<32>::load(form.columns.data, entry)}, bits);
    }
  }

  Matrix::Form form_;
  std::int64_t rows_;
  std::int64_t columns_;
  Word nonzero_bits_;
};

inline void require_host_numbers(const Matrix& matrix) {
  if (matrix.device().is_cuda()) {
    refuse("The matrix is on {}, and this works on host memory. Use copy_to() first.", name(matrix.device()));
  }
  require_numeric(matrix.dtype());
}

/// Calls `work(Nonzeros<...>(matrix))`, compiled for the matrix's width.
template <class Work>
auto with_nonzeros(const Matrix& matrix, const Work& work) {
  require_host_numbers(matrix);
  return with_elements(matrix.dtype(), [&]<class E>(E) { return work(Nonzeros<E>(matrix)); });
}

}  // namespace sievemm
