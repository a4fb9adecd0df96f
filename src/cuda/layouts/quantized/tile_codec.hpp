// One thread's part of a tile of tile.hpp, from a quantised matrix and back. The host and the device share it.
#pragma once

#include "cuda/layouts/bitmap/runs.hpp"
#include "cuda/layouts/quantized/tile.hpp"

namespace sievemm::kernels::quantized {

/// A quantised matrix in rows of codes, with its scales as in a ScaleTable.
struct CodeMatrix {
  Format format;
  const u8* codes;
  u64 code_pitch;  ///< in bytes
  u32 rows;
  u32 columns;
  const u32* order;       ///< null if the tiles keep the matrix's
  const u32* groups;      ///< by the tiles' columns
  const u8* scales;       ///< [groups, pitch]
  const u8* zero_points;  ///< likewise, or null
  u32 pitch;
};

/// The code that stands for zero, if there is one. An int4's zero point may lie outside its codes.
constexpr u32 zero_code(const Quantization& how, u8 zero_point) {
  return how.code == Code::int4 ? static_cast<u8>(zero_point + 8) : zero_point;
}

/// A weight as it is stored.
struct Element {
  u32 code = 0;
  u8 zero_point = 0;
  bool is_zero = true;
};

struct TileCensus {
  u32 nonzeros = 0;
  bool violates_pattern = false;
};

class TileWriter {
 public:
  constexpr TileWriter(const CodeMatrix& matrix, u32 row_tile, u32 column_tile)
      : matrix_(matrix), format_(matrix.format), top_(row_tile * kTileRows), left_(column_tile * format_.columns()) {}

  /// In a bitmap, the nonzeros are those of the thread's run.
  constexpr TileCensus count(int thread) const {
    TileCensus census;
    const int width = format_.is_sparse() ? kGroupOfFour : 2;
    for (int pair = 0; pair < format_.pairs(); ++pair) {
      const int left = column_of(thread, pair, format_.is_sparse());
      u32 count = 0;
      for (int i = 0; i < width; ++i) count += at(row_of(thread, pair), left + i).is_zero ? 0 : 1;
      census = {census.nonzeros + count, census.violates_pattern || count > 2};
    }
    return census;
  }

  /// Into a zeroed tile. Only a bitmap needs its `bytes`, and the `lengths` of its runs.
  void write(int thread, u8* tile, u32 bytes, const u32* lengths) const {
    if (format_.how.scales == Scales::in_tile && thread < format_.how.scale_rows()) write_scales(thread, tile);
    if (format_.is_bitmap())
      return write_run(thread, tile + format_.fixed_bytes(), bytes - format_.fixed_bytes(), lengths);
    if (format_.is_sparse()) write_metadata(thread, tile + format_.metadata_start());
    const int slots = word_pairs(format_.how);
    for (int pair = 0; pair < format_.pairs(); pair += slots) {
      u32 word = 0;
      for (int slot = 0; slot < slots; ++slot) word |= placed_pair(thread, pair + slot, slot);
      *reinterpret_cast<u32*>(tile + word_offset(thread, pair / slots)) = word;
    }
  }

 private:
  /// Past the matrix's edge it counts as a zero. Its bits are all 0, since with k = 0 the first of them stand in for X.
  constexpr Element at(int tile_row, int tile_column) const {
    const u32 row = top_ + tile_row;
    const u32 column = left_ + tile_column;
    if (row >= matrix_.rows || column >= matrix_.columns) return {flipped_bits(format_.how)};
    const Quantization& how = format_.how;
    const u64 bit = u64{matrix_.order != nullptr ? matrix_.order[column] : column} * how.bits();
    const u32 code = matrix_.codes[row * matrix_.code_pitch + bit / 8] >> bit % 8 & ((1U << how.bits()) - 1);
    const u64 entry = u64{matrix_.groups[column]} * matrix_.pitch + row;
    const u8 zero_point = matrix_.zero_points != nullptr ? matrix_.zero_points[entry] : 0;
    const bool is_zero = how.is_integer() ? code == zero_code(how, zero_point) : code % (1U << (how.bits() - 1)) == 0;
    return {code, zero_point, is_zero || is_zero_scale(entry)};
  }

  constexpr bool is_zero_scale(u64 entry) const {
    const int bytes = bytes_of(format_.how.scale_type);
    u32 bits = 0;
    for (int i = 0; i < bytes; ++i) bits |= u32{matrix_.scales[entry * bytes + i]} << 8 * i;
    return format_.how.scale_type != Type::e8m0 && bits % (1U << (8 * bytes - 1)) == 0;
  }

  /// Of the two kept in these four columns, as in the metadata. Zeros fill up from the left.
  constexpr u32 indices_at(int row, int left) const {
    u32 kept = 0;
    int count = 0;
    for (int i = 0; i < kGroupOfFour; ++i) {
      if (at(row, left + i).is_zero) continue;
      kept |= 1U << i;
      ++count;
    }
    for (; count < 2; ++count) kept |= kept + 1;
    u32 indices = 0;
    for (int i = kGroupOfFour - 1; i >= 0; --i) indices = (kept >> i & 1) != 0 ? indices << 2 | i : indices;
    return indices & 15;
  }

  constexpr u32 placed_pair(int thread, int pair, int slot) const {
    const int row = row_of(thread, pair);
    const int left = column_of(thread, pair, format_.is_sparse());
    const auto indices = static_cast<int>(format_.is_sparse() ? indices_at(row, left) : 0b0100);
    return placed(format_.how, slot, at(row, left + indices % 4).code) |
           placed(format_.how, slot, at(row, left + indices / 4).code) << 16;
  }

  void write_metadata(int thread, u8* metadata) const {
    for (int piece = 0; piece < 4; ++piece) {
      const int row = row_of(thread, piece);
      const int left = piece / 2 * 64 + thread % 4 * 16;
      u32 bits = 0;
      for (int i = 0; i < 4; ++i) bits |= indices_at(row, left + kGroupOfFour * i) << 4 * i;
      *reinterpret_cast<u16*>(metadata + metadata_offset(row, left)) = static_cast<u16>(bits);
    }
  }

  /// A cell of the bitmap is a word.
  void write_run(int thread, u8* tile, u32 bytes, const u32* lengths) const {
    const auto byte_at = [&](int cell_row, int cell_column) -> u8 {
      const int pair = bitmap::cell_at(cell_row, cell_column) * 2 + cell_column % 2;
      const Element element = at(row_of(thread, pair), column_of(thread, pair, false) + cell_column / 2 % 2);
      return (element.is_zero ? 0 : element.code ^ element.zero_point) ^ flipped_bits(format_.how);
    };
    const u32 before = bitmap::elements_before({1}, lengths, thread, bytes);
    bitmap::Runs<u8>::write(byte_at, thread, before, tile, bytes, flipped_bits(format_.how));
  }

  void write_scales(int row, u8* tile) const {
    const Quantization& how = format_.how;
    const int bytes = bytes_of(how.scale_type);
    for (int column = 0; column < format_.columns() && left_ + column < matrix_.columns; column += how.group) {
      const u64 entry = u64{matrix_.groups[left_ + column]} * matrix_.pitch + top_ + (how.rows_share_scale ? 0 : row);
      u8* part = tile + format_.scales_start(column);
      const int number = format_.scale_number(row, column);
      for (int i = 0; i < bytes; ++i) part[number * bytes + i] = matrix_.scales[entry * bytes + i];
      if (how.has_zero_points) part[how.zero_points_offset() + number] = matrix_.zero_points[entry];
    }
  }

  const CodeMatrix& matrix_;
  Format format_;
  u32 top_;
  u32 left_;
};

/// Calls set(row, column, code) for each of a thread's weights, zeros too. zero_point(row, column) is only asked for
/// what the tile leaves out.
template <class ZeroPoint, class Set>
void read_codes(const Format& format, const u8* tile, u32 bytes, int thread, ZeroPoint zero_point, Set set) {
  if (format.is_bitmap()) {
    const auto set_byte = [&](int cell_row, int cell_column, u8 byte) {
      const int pair = bitmap::cell_at(cell_row, cell_column) * 2 + cell_column % 2;
      const int row = row_of(thread, pair);
      const int column = column_of(thread, pair, false) + cell_column / 2 % 2;
      set(row, column, byte ^ flipped_bits(format.how) ^ zero_point(row, column));
    };
    return bitmap::Runs<u8>::read(tile + format.fixed_bytes(), bytes - format.fixed_bytes(), thread, set_byte,
                                  flipped_bits(format.how));
  }
  const int slots = word_pairs(format.how);
  for (int pair = 0; pair < format.pairs(); ++pair) {
    const u32 word = *reinterpret_cast<const u32*>(tile + word_offset(thread, pair / slots));
    const int row = row_of(thread, pair);
    const int left = column_of(thread, pair, format.is_sparse());
    int indices = 0b0100;
    if (format.is_sparse()) {
      indices = *reinterpret_cast<const u16*>(tile + format.metadata_start() + metadata_offset(row, left)) >> left % 16;
    }
    for (int i = 0; i < (format.is_sparse() ? kGroupOfFour : 2); ++i) {
      const bool is_first = i == (indices & 3);
      const bool is_kept = is_first || i == (indices >> 2 & 3);
      set(row, left + i,
          is_kept ? code_in(format.how, pair % slots, is_first ? word : word >> 16)
                  : zero_code(format.how, zero_point(row, left + i)) % (1U << format.how.bits()));
    }
  }
}

}  // namespace sievemm::kernels::quantized
