// One thread's part of a bitmap's tile: its code, its start and its run of nonzeros. Word is the unsigned integer of
// the elements' size, and `weight(row, column)` gives the tile's elements, each zero as +0.
#pragma once

#include "cuda/layouts/bitmap/tile.hpp"

namespace sievemm::kernels::bitmap {

constexpr u32 sum_of_first(const u32* counts, int runs) {
  u32 sum = 0;
  for (int run = 0; run < runs; ++run) sum += counts[run];
  return sum;
}

/// Where a thread's run starts, from the `lengths` of all runs in their order. The tile's spare room is dealt out
/// between the runs: at the end, it would push the later ones out of their banks.
constexpr u32 elements_before(Format format, const u32* lengths, int thread, u32 bytes) {
  const u32 spare = format.wrap_bytes(bytes) / format.element_bytes - sum_of_first(lengths, kWarpgroupThreads);
  const int run = run_of_thread(thread);
  return sum_of_first(lengths, run) + spare * run / kWarpgroupThreads;
}

/// 8 and 32 bits. The code is a plain mask, and nonzeros fill words from the lowest byte. A start is the position of
/// the word with the run's first nonzero, plus its byte there.
template <class Word, int kCellCount = kCells>
struct Runs {
  static constexpr Format kFormat{sizeof(Word), kCellCount};
  static constexpr int kColumns = kFormat.cell_columns();

  /// A fragment's cells are interleaved, so that one mask leaves a cell's bits a nibble apart, as in a selector of
  /// bytes.
  static constexpr int bit_of(int cell, int column) {
    return (cell / kFragmentCells * kColumns + column) * kFragmentCells + cell % kFragmentCells;
  }

  static constexpr u32 code_offset(int thread) { return thread * kFormat.code_bytes(); }

  /// Into a zeroed tile. The run starts after `before` elements, and `zero` is the element that is left out.
  template <class Weights>
  static void write(const Weights& weight, int thread, u32 before, Word* tile, u32 bytes, Word zero = 0) {
    const u32 wrap = kFormat.wrap_bytes(bytes);
    u32 position = before / kColumns * kStepBytes % wrap;
    reinterpret_cast<u16*>(tile)[kFormat.starts_offset() / 2 + thread] = static_cast<u16>(position + before % kColumns);
    u8* code = reinterpret_cast<u8*>(tile) + code_offset(thread);
    for (int cell = 0; cell < kCellCount; ++cell) {
      for (int i = 0; i < kColumns; ++i) {
        const Word value = weight(row_of(thread, cell), kFormat.left_column_of(thread, cell) + i);
        if (value == zero) continue;
        code[bit_of(cell, i) / 8] |= static_cast<u8>(1U << bit_of(cell, i) % 8);
        tile[(kFormat.words_offset() + position) / sizeof(Word) + before % kColumns] = value;
        if (++before % kColumns == 0) position = step_from(position, wrap);
      }
    }
  }

  /// Calls set(row, column, weight) for each of the thread's weights, zeros too.
  template <class Set>
  static void read(const Word* tile, u32 bytes, int thread, Set set, Word zero = 0) {
    const u32 start = reinterpret_cast<const u16*>(tile)[kFormat.starts_offset() / 2 + thread];
    const u8* code = reinterpret_cast<const u8*>(tile) + code_offset(thread);
    u32 position = start / kWordBytes * kWordBytes;
    u32 taken = start % kWordBytes;
    const auto take = [&] {
      const Word value = tile[(kFormat.words_offset() + position) / sizeof(Word) + taken % kColumns];
      if (++taken % kColumns == 0) position = step_from(position, kFormat.wrap_bytes(bytes));
      return value;
    };
    for (int cell = 0; cell < kCellCount; ++cell) {
      for (int i = 0; i < kColumns; ++i) {
        const bool is_nonzero = (code[bit_of(cell, i) / 8] >> bit_of(cell, i) % 8 & 1) != 0;
        set(row_of(thread, cell), kFormat.left_column_of(thread, cell) + i, is_nonzero ? take() : zero);
      }
    }
  }
};

/// 16 bits. Words fill high half first, which makes each pair one load and one byte permutation:
///
///   pairs    (a, 0)    (0, 0)    (b, c)    (0, d)    (e, f)
///   words    [a b]               [c d]               [f e]      a low half is carried until a pair takes it
///   odd      1         1         1         0         0          whether a half is being carried after the pair
///   right    0         0         1         1         1          whether the right weight is a nonzero
///
/// `right` and `odd` are the pair's code. With the `odd` before them, they tell which weights are there, and whether
/// the pair moves on to a new word, with no counting of bits. A start is the position of the last word that begins
/// before the run, with `odd` in its lowest bit.
template <int kCellCount>
struct Runs<u16, kCellCount> {
  static constexpr Format kFormat{sizeof(u16), kCellCount};

  template <class Weights>
  static void write(const Weights& weight, int thread, u32 before, u16* tile, u32 bytes) {
    const u32 wrap = kFormat.wrap_bytes(bytes);
    u32 position = ((before + 1) / 2 * kStepBytes + wrap - kStepBytes) % wrap;
    u32 odd = before % 2;
    tile[kFormat.starts_offset() / 2 + thread] = static_cast<u16>(position | odd);
    const auto append = [&](u16 value) {
      if (odd == 0) position = step_from(position, wrap);
      odd = ++before % 2;
      tile[(kFormat.words_offset() + position) / 2 + odd] = value;
    };
    u16* code = tile + thread * kFormat.code_bytes() / 2;
    for (int pair = 0; pair < kCellCount; ++pair) {
      const u16 left = weight(row_of(thread, pair), kFormat.left_column_of(thread, pair));
      const u16 right = weight(row_of(thread, pair), kFormat.left_column_of(thread, pair) + 1);
      const u16 first = odd != 0 ? left : right;
      const u16 second = odd != 0 ? right : left;
      if (first != 0) append(first);
      if (second != 0) append(second);
      code[pair / 8] |= static_cast<u16>((u32{right != 0} | odd << 1) << pair % 8 * 2);
    }
  }

  template <class Set>
  static void read(const u16* tile, u32 bytes, int thread, Set set) {
    u32 position = tile[kFormat.starts_offset() / 2 + thread] & ~1U;
    u32 odd = tile[kFormat.starts_offset() / 2 + thread] & 1U;
    const auto take = [&] {
      if (odd == 0) position = step_from(position, kFormat.wrap_bytes(bytes));
      odd ^= 1;
      return tile[(kFormat.words_offset() + position) / 2 + odd];
    };
    for (int pair = 0; pair < kCellCount; ++pair) {
      const u32 code = tile[thread * kFormat.code_bytes() / 2 + pair / 8] >> pair % 8 * 2;
      const bool has_right = (code & 1) != 0;
      const bool has_left = ((code ^ code >> 1 ^ odd) & 1) != 0;
      const bool left_is_first = odd != 0;
      u16 left = left_is_first && has_left ? take() : 0;
      const u16 right = has_right ? take() : 0;
      if (!left_is_first && has_left) left = take();
      set(row_of(thread, pair), kFormat.left_column_of(thread, pair), left);
      set(row_of(thread, pair), kFormat.left_column_of(thread, pair) + 1, right);
    }
  }
};

/// For an 8-bit cell whose bits are at `place` in the four low nibbles of `code`. Nibble i picks weight i from the
/// bytes {the cell's nonzeros, zeros}: it is the count of those before it, plus 4 for a zero.
constexpr u32 spreading_selector(u32 code, int place = 0) {
  constexpr u32 kFactor = 0x11111110 - 4;
  // The factor ends in two zeros, which saves the shift for two places more.
  return (place < 3 ? (code & 0x1111U << place) * (kFactor >> place) : (code >> 3 & 0x1111) * kFactor) + 0x4444;
}
/// The same product leaves the whole count in the highest nibble.
constexpr u32 nonzeros_in(u32 selector) { return selector >> 28; }

// How a 16-bit reader turns three bits (odd before, right, odd after: lowest first) into a pair. It permutes the bytes
// of {0, 0, carried half, low half, high half}. A selector has 16 bits but a table in registers gives bytes, so the
// table holds seeds, and a multiply-add grows each into its selector. The factor and the addend come from an exhaustive
// search.
constexpr u32 kSeedFactor = 0x1826;
constexpr u32 kSeedAddend = 0x7b58;

struct Decoding {
  u8 seed;
  u8 takes_word;
};

constexpr Decoding decoding(u32 bits) {
  switch (bits) {
    case 0b100: return {149, 1};  // high, 0
    case 0b110: return {180, 1};  // 0, high
    case 0b010: return {74, 1};   // low, high
    case 0b111: return {127, 1};  // carried, high
    case 0b001: return {255, 0};  // carried, 0
    case 0b011: return {156, 0};  // 0, carried
    default: return {32, 0};      // 0, 0
  }
}

}  // namespace sievemm::kernels::bitmap
