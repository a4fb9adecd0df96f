// Quantised weights on a GPU. A tile is 64 rows by 128 columns, and holds each thread's codes in the order of the
// register operand, so that a thread loads 16 bytes at once and shares them with nobody.
//
//   dense     | codes: vectors x 128 threads x 16 bytes |                                  | scales | zero points |
//   2:4       | the kept codes, likewise                | metadata: 2 x 128 threads x word | scales | zero points |
//   bitmap    | the scales and zero points of four tiles | their codes, as one 8-bit tile of bitmap/tile.hpp |
//
// A thread has two neighbouring rows. A *pair* is one register: two weights of a row. Its codes lie at the same place
// in the two halves of a word, so one mask takes both. The words of a 4-bit thread hold four pairs, and 8-bit ones two:
//
//   bits      31                16   15                 0
//   int4      | 3b | 2b | 1b | 0b |  | 3a | 2a | 1a | 0a |
//   8 bits    |    1b   |    0b   |  |    1a   |    0a   |
//
// Scales and zero points lie by group, then by row, in the type that they came in. The metadata is that of two atoms of
// two_of_four/tile.hpp. Integers are stored plus 8 or 128. A bitmap stores that XOR the zero point, so that every zero
// is the same byte.
#pragma once

#include "cuda/device/config.hpp"

namespace sievemm::kernels::quantized {

constexpr int kTileRows = kWarpgroupRows;
constexpr int kTileColumns = Quantization::kTileColumns;
constexpr int kVectorWords = 4;
constexpr int kFragmentPairs = 4;
constexpr int kGroupOfFour = 4;

constexpr int word_pairs(const Quantization& how) { return 16 / how.bits(); }

constexpr int word_offset(int thread, int word) {
  return ((word / kVectorWords * kWarpgroupThreads + thread) * kVectorWords + word % kVectorWords) * 4;
}

constexpr int row_of(int thread, int pair) { return thread / 4 * 2 + pair % 2; }

/// The first of a dense pair's two columns, or in 2:4 of the four that it keeps two of.
constexpr int column_of(int thread, int pair, bool is_sparse) {
  return (pair / 2 * 4 + thread % 4) * (is_sparse ? 4 : 2);
}

/// From the start of the metadata, of the 16 bits for a row's 16 columns around this one.
constexpr int metadata_offset(int row, int column) {
  return (column / 64 * kWarpgroupThreads + row / 2 * 4 + column / 16 % 4) * 4 + row % 2 * 2;
}

/// Where a float's sign and its magnitude start in a half of a word.
struct Fields {
  int sign;
  int magnitude;
};

/// e2m1's are parted, so that two of the four codes need only one shift to be a bf16, whose fields are at 15 and 6.
constexpr Fields fields_of(Code code, int slot) {
  if (code == Code::e4m3) return {8 * slot + 7, 8 * slot};
  if (slot < 2) return {15 - 3 * slot, 6 - 3 * slot};
  return slot == 2 ? Fields{14, 9} : Fields{13, 0};
}

/// What turns a code of a QuantizedForm into a tile's, and back.
constexpr u32 flipped_bits(const Quantization& how) { return how.code == Code::int8 ? 0x80 : 0; }

/// A code at its place in a half of a word, and back.
constexpr u32 placed(const Quantization& how, int slot, u32 code) {
  if (how.code != Code::e2m1) return (code ^ flipped_bits(how)) << slot * how.bits();
  const auto [sign, magnitude] = fields_of(how.code, slot);
  return code >> 3 << sign | (code & 7) << magnitude;
}

constexpr u32 code_in(const Quantization& how, int slot, u32 half) {
  if (how.code != Code::e2m1) return (half >> slot * how.bits() & ((1U << how.bits()) - 1)) ^ flipped_bits(how);
  const auto [sign, magnitude] = fields_of(how.code, slot);
  return (half >> sign & 1) << 3 | (half >> magnitude & 7);
}

/// The tiles of one matrix.
struct Format {
  Layout layout;
  Quantization how;

  constexpr bool is_sparse() const { return layout == Layout::two_of_four; }
  constexpr bool is_bitmap() const { return layout == Layout::bitmap; }
  /// A bitmap's tile has four parts, each like a tile of the other layouts.
  constexpr int parts() const { return is_bitmap() ? 4 : 1; }
  constexpr int columns() const { return parts() * kTileColumns; }
  /// Of each thread.
  constexpr int pairs() const { return columns() / (is_sparse() ? 8 : 4); }

  constexpr int metadata_start() const { return how.code_bytes(true); }
  /// Of a tile that is no bitmap's, and of all that comes before a bitmap's codes.
  constexpr int fixed_bytes() const { return is_bitmap() ? parts() * how.scale_bytes() : how.tile_bytes(is_sparse()); }
  /// Of the part that has this column. Where tiles follow each other, it may be in a later one.
  constexpr int scales_start(int column) const {
    if (is_bitmap()) return column / kTileColumns * how.scale_bytes();
    return (column / kTileColumns + 1) * fixed_bytes() - how.scale_bytes();
  }
  /// Among the part's scales, or its zero points.
  constexpr int scale_number(int row, int column) const {
    return column % kTileColumns / how.group * how.scale_rows() + row % how.scale_rows();
  }
};

}  // namespace sievemm::kernels::quantized
