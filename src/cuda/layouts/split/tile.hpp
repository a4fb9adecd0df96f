// The GPU's split layout, for a matrix that is nearly 2:4. Any tile is the sum of two tiles of two_of_four/tile.hpp.
// The first part has one for every tile, and a tile that violates the pattern also has a remainder.
//
//   | first part: as in the 2:4 layout | remainders, in the same order | for each tile, its remainder's offset or 0 |
//
//   dense          a b c 0 | 0 d 0 0
//   first part     . b c . | 0 d . .      a dot is an index that the part does not have
//   remainder      a . . 0 | . . 0 0
//
// A remainder is stored as a whole matrix of one tile. It has just the indices that the first part lacks, and kernels
// skip a missing one. So no weight is also multiplied as a zero, which would turn an Inf of X into NaN.
#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/layouts/two_of_four/tile.hpp"

namespace sievemm::kernels::split {

/// Counts bytes from the first tile. It is 0 for a tile that has no remainder, or lies outside the matrix.
constexpr u64 remainder_offset(const TiledMatrix& w, u32 row_tile, u32 column_tile) {
  if (row_tile >= w.row_tiles || column_tile >= w.column_tiles) return 0;
  return w.offsets[u64{row_tile} * w.column_tiles + column_tile];
}

/// Whether these rows and columns of W, which may overhang it, touch a tile with a remainder.
constexpr bool has_remainder(const TiledMatrix& w, u32 top, u32 rows, u32 left, u32 columns, u32 tile_columns) {
  u64 any = 0;
  for (u32 row = top / two_of_four::kTileRows; row * two_of_four::kTileRows < top + rows; ++row) {
    for (u32 column = left / tile_columns; column * tile_columns < left + columns; ++column) {
      any |= remainder_offset(w, row, column);
    }
  }
  return any != 0;
}

/// From the start of its remainder, for a row and a piece of the matrix.
constexpr two_of_four::Slot remainder_slot(int element_bytes, u32 row, u32 piece) {
  using namespace two_of_four;
  return Storage::of_one_tile(element_bytes).slot(row % kTileRows, piece % kTilePieces);
}

/// Both parts of a piece.
template <class Word>
struct Parts {
  using Piece = two_of_four::Piece<Word>;

  Piece first = {};
  Piece remainder = {};

  /// Returns the count of nonzeros. An element without `nonzero_bits` is kept as +0.
  constexpr int compress(const Word* dense, Word nonzero_bits) {
    first.compress(dense, nonzero_bits);
    remainder.metadata = 0;
    for (int group = 0; group < Piece::kGroups; ++group) {
      const u32 metadata = other_indices(first.metadata >> 4 * group & 15);
      remainder.metadata |= metadata << 4 * group;
      for (int i = 0; i < kKept; ++i) {
        const Word value = element_at(&dense[group * Piece::kGroupColumns], metadata >> 2 * i & 3);
        remainder.values[group * kKept + i] = (value & nonzero_bits) != 0 ? value : Word{0};
      }
    }
    return nonzeros_in(first) + nonzeros_in(remainder);
  }

  constexpr bool violates_pattern() const { return nonzeros_in(remainder) > 0; }

  /// `offset` is that of the tile's remainder, or 0.
  void store(u8* tiles, const two_of_four::Storage& storage, u64 offset, u32 row, u32 piece) const {
    first.store(tiles, storage.slot(row, piece));
    if (offset != 0) remainder.store(tiles + offset, remainder_slot(sizeof(Word), row, piece));
  }

  void load(const u8* tiles, const two_of_four::Storage& storage, u64 offset, u32 row, u32 piece) {
    first.load(tiles, storage.slot(row, piece));
    if (offset != 0) remainder.load(tiles + offset, remainder_slot(sizeof(Word), row, piece));
  }

  /// A remainder that was left empty adds nothing.
  constexpr void expand(Word* dense) const {
    Word rest[Piece::kColumns] = {};  // NOLINT(modernize-avoid-c-arrays): the device has no std::array
    first.expand(dense);
    remainder.expand(rest);
    for (int column = 0; column < Piece::kColumns; ++column) dense[column] |= rest[column];
  }

 private:
  static constexpr int kKept = Piece::kGroupColumns / 2;

  /// Digit p of the table is for the indices p: 0 1 gives 2 3, 0 2 gives 1 3, 0 3 gives 1 2, and the reverse.
  static constexpr u32 other_indices(u32 metadata) { return 0x0489'00cd'000e'0000UL >> 4 * metadata & 15; }

  /// An index would take the group out of the registers.
  static constexpr Word element_at(const Word* group, u32 index) {
    constexpr int kIndexBits = 2 * sizeof(Word) * Piece::kGroupColumns;
    u64 all = 0;
    for (int i = 0; i < Piece::kGroupColumns; ++i) all |= u64{group[i]} << 8 * sizeof(Word) * i;
    return static_cast<Word>(all >> kIndexBits * index);
  }

  static constexpr int nonzeros_in(const Piece& piece) {
    int count = 0;
    for (const Word value : piece.values) count += value != 0 ? 1 : 0;
    return count;
  }
};

}  // namespace sievemm::kernels::split
