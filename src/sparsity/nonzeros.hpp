// The one walk over a matrix's nonzeros, in any stored form.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <variant>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "sievemm/matrix.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/masks.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm {

/// A bit for each nonzero among some neighbouring columns of a row, in whole words.
struct RowMask {
  static constexpr int kWordBits = 64;

  std::int64_t first;  ///< a multiple of 64
  std::int64_t columns;
  const std::uint64_t* words;
  std::int64_t nonzeros;

  /// Calls `visit(first, word)` for each 64 columns.
  template <class Visit>
  void for_each_word(const Visit& visit) const {
    for (std::int64_t i = 0; i < ceil_div(columns, kWordBits); ++i) visit(first + i * kWordBits, words[i]);
  }

  template <class Visit>
  void for_each_column(const Visit& visit) const {
    for_each_word([&](std::int64_t left, std::uint64_t word) {
      for (; word != 0; word &= word - 1) visit(left + std::countr_zero(word));
    });
  }
};

/// Zeros that a sparse form stores are left out everywhere.
template <class E>
class Nonzeros {
 public:
  using Word = typename E::Word;

  explicit Nonzeros(const Matrix& matrix)
      : form_(matrix.form()),
        rows_(matrix.rows()),
        columns_(matrix.columns()),
        nonzero_bits_(static_cast<Word>(element_format(matrix.dtype()).nonzero_bits())),
        level_(chosen_vector_level()),
        codec_(matrix.dtype(), level_) {
    if (auto* dense = std::get_if<DenseForm>(&form_)) dense->values = contiguous(dense->values);
    values_ = std::visit([](const auto& form) { return form.values.template as<char>(); }, form_);
    stored_ = std::visit([](const auto& form) { return form.values.size(); }, form_);
  }

  /// Whether a walk over all rows is long enough to share among threads.
  bool is_large() const { return rows_ * columns_ > kParallelWork; }
  /// How many rows a thread should take at once: enough that it reads on in one stream.
  std::int64_t rows_at_once() const { return ceil_div(kParallelWork, stored_ / std::max<std::int64_t>(rows_, 1) + 1); }
  VectorLevel level() const { return level_; }

  /// Calls `visit(column, bits)` from left to right.
  template <class Visit>
  void in_row(std::int64_t row, const Visit& visit) const {
    std::int64_t next = start(row);
    const auto visit_stored = [&](std::int64_t column, std::int64_t entry) {
      if (const Word bits = E::load(values_, entry); (bits & nonzero_bits_) != 0) visit(column, bits);
    };
    if (const auto* csr = std::get_if<CsrForm>(&form_)) {
      for (const std::int64_t end = start(row + 1); next < end; ++next)
        visit_stored(Elements<32>::load(csr->columns.data, next), next);
    } else if (const auto* bitmask = std::get_if<BitmaskForm>(&form_)) {
      stored_masks(*bitmask, row, [&](const RowMask& mask) {
        mask.for_each_column([&](std::int64_t column) { visit_stored(column, next++); });
      });
    } else {
      dense_masks(row, [&](const RowMask& mask) {
        mask.for_each_column([&](std::int64_t column) { visit(column, E::load(values_, next + column)); });
      });
    }
  }

  /// Calls `visit(RowMask)` from left to right. It may skip columns that have no nonzero.
  template <class Visit>
  void masks_in_row(std::int64_t row, const Visit& visit) const {
    if (std::holds_alternative<DenseForm>(form_)) return dense_masks(row, visit);
    if constexpr (E::kWholeBytes) {
      if (const auto* bitmask = std::get_if<BitmaskForm>(&form_)) return masks_without_zeros(*bitmask, row, visit);
    }
    std::uint64_t word = 0;
    RowMask mask{0, 0, &word, 0};
    const auto hand_over = [&] {
      mask.columns = std::min<std::int64_t>(RowMask::kWordBits, columns_ - mask.first);
      if (mask.nonzeros > 0) visit(mask);
    };
    in_row(row, [&](std::int64_t column, Word) {
      if (column - mask.first >= RowMask::kWordBits) {
        hand_over();
        word = 0;
        mask = {column / RowMask::kWordBits * RowMask::kWordBits, 0, &word, 0};
      }
      word |= std::uint64_t{1} << (column - mask.first);
      ++mask.nonzeros;
    });
    hand_over();
  }

  /// Writes the row's nonzeros, which fill `room` elements, to `out` from element `first` on.
  void copy_row(std::int64_t row, void* out, std::int64_t first, std::int64_t room) const {
    if constexpr (E::kWholeBytes) {
      Words words;
      for (std::int64_t next = start(row), end = start(row + 1); next < end && room > 0; next += kPiece) {
        const std::int64_t length = std::min(kPiece, end - next);
        codec_.mark(at(next), length, words.data());
        const std::int64_t copied =
            codec_.compress(at(next), length, words.data(), static_cast<Word*>(out) + first, room);
        first += copied;
        room -= copied;
      }
    } else {
      in_row(row, [&](std::int64_t, Word bits) { E::store(out, first++, bits); });
    }
  }

 private:
  /// Elements that are handled at once, which stay in the L1 cache.
  static constexpr std::int64_t kPiece = 4096 / sizeof(Word);
  using Words = std::array<std::uint64_t, kPiece / RowMask::kWordBits>;

  const char* at(std::int64_t index) const { return values_ + index * sizeof(Word); }

  /// Where a row's stored values start, or for the row after the last, where they all end.
  std::int64_t start(std::int64_t row) const {
    if (row == rows_) return stored_;
    if (std::holds_alternative<DenseForm>(form_)) return row * columns_;
    const auto* csr = std::get_if<CsrForm>(&form_);
    const void* offsets = (csr != nullptr ? csr->row_offsets : std::get<BitmaskForm>(form_).row_offsets).data;
    return static_cast<std::int64_t>(Elements<64>::load(offsets, row));
  }

  /// `fill(first, columns, words)` writes a piece's mask and returns its count of bits.
  template <class Fill, class Visit>
  void for_each_piece(const Fill& fill, const Visit& visit) const {
    Words words;
    for (std::int64_t first = 0; first < columns_; first += kPiece) {
      const std::int64_t columns = std::min(kPiece, columns_ - first);
      words[(columns - 1) / RowMask::kWordBits] = 0;
      visit(RowMask{first, columns, words.data(), fill(first, columns, words)});
    }
  }

  template <class Visit>
  void dense_masks(std::int64_t row, const Visit& visit) const {
    const auto fill = [&](std::int64_t first, std::int64_t columns, Words& words) {
      if constexpr (E::kWholeBytes) {
        return codec_.mark(at(row * columns_ + first), columns, words.data());
      } else {
        std::array<Word, kPiece> bytes;
        for (std::int64_t i = 0; i < columns; ++i)
          bytes[i] = E::load(values_, row * columns_ + first + i) & nonzero_bits_;
        return MaskCodec(DType::u8, level_).mark(bytes.data(), columns, words.data());
      }
    };
    for_each_piece(fill, visit);
  }

  template <class Visit>
  void stored_masks(const BitmaskForm& form, std::int64_t row, const Visit& visit) const {
    const auto fill = [&](std::int64_t first, std::int64_t columns, Words& words) {
      std::memcpy(words.data(), form.bitmask.as<char>() + row * form.bitmask.shape[1] + first / 8,
                  ceil_div(columns, 8));
      return count_set_bits(level_, words.data(), columns);
    };
    for_each_piece(fill, visit);
  }

  template <class Visit>
  void masks_without_zeros(const BitmaskForm& form, std::int64_t row, const Visit& visit) const {
    std::int64_t next = start(row);
    stored_masks(form, row, [&](const RowMask& stored) {
      const std::int64_t first = std::exchange(next, next + stored.nonzeros);
      Words words;
      if (codec_.mark(at(first), stored.nonzeros, words.data()) == stored.nonzeros) return visit(stored);
      std::array<Word, kPiece> elements;
      codec_.expand(at(first), stored_ - first, stored.words, stored.columns, elements.data());
      words[(stored.columns - 1) / RowMask::kWordBits] = 0;
      visit(RowMask{stored.first, stored.columns, words.data(),
                    codec_.mark(elements.data(), stored.columns, words.data())});
    });
  }

  Matrix::Form form_;
  std::int64_t rows_;
  std::int64_t columns_;
  Word nonzero_bits_;
  VectorLevel level_;
  MaskCodec codec_;
  const char* values_ = nullptr;
  std::int64_t stored_ = 0;
};

inline void require_host_numbers(const Matrix& matrix) {
  require_elements(matrix);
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
