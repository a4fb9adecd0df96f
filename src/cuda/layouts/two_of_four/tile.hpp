// The GPU's 2:4 layout. It is the same for every type, counted in bytes: a piece is 32 bytes of a dense row, of which
// half are kept, and a tile is 64 rows by 4 pieces. That is one swizzle atom of X, and two sparse wgmma.
//
//   | the values of every tile, along k and then down the rows | the metadata of every tile, in the same order |
//
//   a tile's values     4 pieces x 64 rows x 16 bytes; at an edge, only the pieces and the strips of 16 rows that W has
//   a tile's metadata   128 threads x 1 word, or 2 words in the 8-bit types; at an edge too
//
//   dense    0 a b 0 | c 0 0 0 | 0 0 0 0
//   values     a b   |   c 0   |   0 0       a group with fewer nonzeros is filled up with zeros
//   metadata   1 2   |   0 1   |   0 1       indices of 2 bits, lowest first; they must rise, so 0 0 is not valid
//
// wgmma reads the values from shared memory as they lie, in squares of 8 rows by 16 bytes, and takes the metadata from
// its threads' registers. A tf32 element counts as two 16-bit ones, so its group of two has the indices 0 1 or 2 3.
// The values come first and without padding because PyTorch expects that of cuSPARSELt. That leaves no room for a
// header, so the metadata is stored inverted: its indices then fall, which tells our bytes from another library's.
#pragma once

#ifndef __CUDACC_RTC__
#include <string.h>  // NOLINT(modernize-deprecated-headers): NVRTC has memcpy in the global namespace only
#endif

#include "cuda/device/arguments.hpp"

namespace sievemm::kernels::two_of_four {

constexpr int kTileRows = kWarpgroupRows;
constexpr int kPieceBytes = 32;
constexpr int kTilePieces = kSwizzleBytes / kPieceBytes;
constexpr int kKeptBytes = kPieceBytes / 2;
constexpr int kTileValuesBytes = kTilePieces * kTileRows * kKeptBytes;
constexpr u32 kEmptyMetadata = 0x44444444;

/// Between metadata as it is stored and as the tensor cores take it.
constexpr u32 inverted(u32 metadata) { return ~metadata; }

/// Whether each of the word's pairs of indices falls.
constexpr bool is_stored_metadata(u32 word) {
  constexpr u32 kIndices = 0x33333333;
  constexpr u32 kCarries = 0x44444444;
  return (((word & kIndices) + (~word >> 2 & kIndices)) & kCarries) == kCarries;
}

constexpr int metadata_bytes(int element_bytes) { return kWarpgroupThreads * metadata_words(element_bytes) * 4; }
constexpr int tile_bytes(int element_bytes) { return kTileValuesBytes + metadata_bytes(element_bytes); }

/// Four threads hold wgmma's rows r and r + 8. We deal them neighbouring rows of W, so that their outputs are
/// neighbours in Y.
constexpr u32 dealt_row(u32 row) { return row / 16 * 16 + row % 2 * 8 + row % 16 / 2; }

/// Of those four threads, each has one piece of both rows. In 8 bits, each has one piece of one row for each wgmma.
constexpr u32 metadata_offset(int element_bytes, u32 row, u32 piece) {
  if (element_bytes > 1) return (row / 2 * 4 + piece) * 4 + row % 2 * 2;
  return (row / 2 * 4 + piece % 2 * 2 + row % 2) * 8 + piece / 2 * 4;
}

/// Where a piece of a row lies, in bytes.
struct Slot {
  u64 values;
  u64 metadata;
  bool has_values;  ///< false if it only pads a tile
};

/// Where a matrix's tiles lie, in bytes. With k = 0 there is still a column of tiles, for the k-tile that a kernel
/// takes.
struct Storage {
  KeptValues kept;
  u32 row_tiles;
  u32 column_tiles;
  int element_bytes;

  static constexpr Storage of(u32 rows, u32 columns, int element_bytes) {
    const u32 piece_columns = kPieceBytes / element_bytes;
    const u32 pieces = columns == 0 ? 1 : (columns + piece_columns - 1) / piece_columns;
    const u32 stored_rows = (rows + 15) / 16 * 16;
    return {{stored_rows, pieces, u64{stored_rows} * pieces * kKeptBytes},
            (rows + kTileRows - 1) / kTileRows,
            (pieces + kTilePieces - 1) / kTilePieces,
            element_bytes};
  }
  static constexpr Storage of(const TiledMatrix& w, int element_bytes) {
    return {w.kept, w.row_tiles, w.column_tiles, element_bytes};
  }
  static constexpr Storage of_one_tile(int element_bytes) {
    return of(kTileRows, kSwizzleBytes / element_bytes, element_bytes);
  }

  /// Of the `count` rows from `first` on.
  constexpr u32 present(u32 first, u32 count = kTileRows) const {
    if (first >= kept.rows) return 0;
    return kept.rows - first < count ? kept.rows - first : count;
  }

  constexpr u64 values_at(u32 row_tile, u32 piece) const {
    return (u64{row_tile} * kTileRows * kept.pieces + u64{piece} * present(row_tile * kTileRows)) * kKeptBytes;
  }
  constexpr u64 metadata_at(u32 row_tile, u32 column_tile) const {
    return kept.bytes + (u64{row_tile} * column_tiles + column_tile) * metadata_bytes(element_bytes);
  }
  constexpr u64 bytes() const { return metadata_at(row_tiles, 0); }

  constexpr Slot slot(u32 row, u32 piece) const {
    return {values_at(row / kTileRows, piece) + u64{dealt_row(row % kTileRows)} * kKeptBytes,
            metadata_at(row / kTileRows, piece / kTilePieces) +
                metadata_offset(element_bytes, row % kTileRows, piece % kTilePieces),
            row < kept.rows && piece < kept.pieces};
  }
};

/// A compressed piece. Word is the unsigned integer of the elements' size.
template <class Word>
struct Piece {
  static constexpr int kColumns = kPieceBytes / sizeof(Word);
  static constexpr int kGroupColumns = sizeof(Word) == 4 ? 2 : 4;
  static constexpr int kGroups = kColumns / kGroupColumns;

  Word values[kColumns / 2];  // NOLINT(modernize-avoid-c-arrays): the device has no std::array
  u32 metadata;

  /// Returns the count of nonzeros, or -1 if a group has too many, and then keeps as many of those as fit. An element
  /// without `nonzero_bits` is kept as +0.
  constexpr int compress(const Word* dense, Word nonzero_bits) {
    const auto cleaned = [&](int column) { return (dense[column] & nonzero_bits) != 0 ? dense[column] : Word{0}; };
    int nonzeros = 0;
    bool violating = false;
    metadata = 0;
    for (int group = 0; group < kGroups; ++group) {
      const int left = group * kGroupColumns;
      int count = 0;
      for (int i = 0; i < kGroupColumns; ++i) count += cleaned(left + i) != 0 ? 1 : 0;
      nonzeros += count;
      violating |= count > kGroupColumns / 2;
      if constexpr (kGroupColumns == 2) {
        values[group] = cleaned(left + 1) != 0 ? cleaned(left + 1) : cleaned(left);
        metadata |= (cleaned(left + 1) != 0 ? 0b1110U : 0b0100U) << 4 * group;
      } else {
        metadata |= keep_two(cleaned(left), cleaned(left + 1), cleaned(left + 2), cleaned(left + 3), &values[2 * group])
                    << 4 * group;
      }
    }
    return violating ? -1 : nonzeros;
  }

  constexpr void expand(Word* dense) const {
    for (int column = 0; column < kColumns; ++column) {
      const int group = column / kGroupColumns;
      const u32 index = column % kGroupColumns * (4 / kGroupColumns);
      const Word* kept = &values[group * kGroupColumns / 2];
      dense[column] = (metadata >> 4 * group & 3) == index ? kept[0] : 0;
      if (kGroupColumns == 4 && (metadata >> (4 * group + 2) & 3) == index) dense[column] = kept[1];
    }
  }

  void store(u8* tiles, Slot slot) const {
    if (slot.has_values) memcpy(__builtin_assume_aligned(tiles + slot.values, kKeptBytes), values, kKeptBytes);
    const u32 stored = inverted(metadata);
    memcpy(__builtin_assume_aligned(tiles + slot.metadata, kGroups / 2), &stored, kGroups / 2);
  }

  void load(const u8* tiles, Slot slot) {
    *this = {};
    if (slot.has_values) memcpy(values, __builtin_assume_aligned(tiles + slot.values, kKeptBytes), kKeptBytes);
    u32 stored = inverted(0);
    memcpy(&stored, __builtin_assume_aligned(tiles + slot.metadata, kGroups / 2), kGroups / 2);
    metadata = inverted(stored);
  }

 private:
  /// Returns their metadata.
  static constexpr u32 keep_two(Word a, Word b, Word c, Word d, Word* kept) {
    u32 first = 0;
    u32 second = 1;
    kept[0] = a;
    kept[1] = b;
    // A later nonzero takes the second index, and moves one that is there to the first.
    const auto take = [&](u32 index, Word value) {
      if (value == 0) return;
      if (kept[1] != 0) {
        kept[0] = kept[1];
        first = second;
      }
      kept[1] = value;
      second = index;
    };
    take(2, c);
    take(3, d);
    return first | second << 2;
  }
};

}  // namespace sievemm::kernels::two_of_four
