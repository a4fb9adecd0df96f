// The GPU's bitmap layout. A tile is 64 rows by 512 bytes of the dense matrix: one warpgroup's operand for 16 wgmma.
//
//   | codes: a bit for each weight, thread by thread | starts: 128 threads x 2 bytes | words: the nonzeros | a spare |
//
// A thread needs 64 cells. A cell is one register: four, two or one neighbouring weights. The thread's nonzeros follow
// each other in a run, so it never asks another thread where they are. runs.hpp has the codes.
//
// Threads that read their own runs of words would collide in the 32 banks at random. So word i is stored at
// 32·i mod n, for an odd count n: a run goes down one bank, and the runs of a warp's lanes spread over all 32.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels::bitmap {

constexpr int kTileRows = kWarpgroupRows;
constexpr int kFragmentCells = 4;  // of one wgmma
constexpr int kCells = 64;

constexpr u32 kWordBytes = 4;
constexpr u32 kStepBytes = 32 * kWordBytes;  // from a word to the next, before wrapping

/// The sizes of a tile.
struct Format {
  int element_bytes;
  int cells = kCells;  ///< of a thread. Four threads share two rows
  u32 granule = 128;   ///< a tile's bytes are a multiple of it. TMA copies whole cache lines a little faster

  constexpr int columns() const { return 2 * cells * cell_columns(); }
  constexpr int cell_columns() const { return static_cast<int>(kWordBytes) / element_bytes; }
  constexpr u32 code_bytes() const { return cells * cell_columns() / 8; }  ///< of one thread
  constexpr u32 starts_offset() const { return kWarpgroupThreads * code_bytes(); }
  constexpr u32 words_offset() const { return starts_offset() + kWarpgroupThreads * 2; }

  /// The spare word makes the count of the others odd. There are more of them than a fragment's four steps, so that
  /// one subtraction wraps any position.
  constexpr u32 tile_bytes(u32 nonzeros) const {
    constexpr u32 kMinBytes = kFragmentCells * kStepBytes;
    const u32 value_bytes = nonzeros * element_bytes > kMinBytes ? nonzeros * element_bytes : kMinBytes;
    return words_offset() + (value_bytes + kWordBytes + granule - 1) / granule * granule;
  }
  constexpr u32 empty_tile_bytes() const { return tile_bytes(0); }
  constexpr u32 full_tile_bytes() const { return tile_bytes(kTileRows * columns()); }

  /// Where positions wrap in a tile of this size.
  constexpr u32 wrap_bytes(u32 bytes) const { return bytes - words_offset() - kWordBytes; }

  constexpr int left_column_of(int thread, int cell) const { return (cell / 2 * 4 + thread % 4) * cell_columns(); }
};

/// A thread holds wgmma's rows r and r + 8. We deal it neighbouring rows of W, so that its outputs are neighbours in Y.
constexpr int row_of(int thread, int cell) { return thread / 4 * 2 + cell % 2; }

/// In 8 bits, the cell of its thread that has this element.
constexpr int cell_at(int row, int column) { return column / 16 * 2 + row % 2; }

/// Whose run comes at this place in the order of words. The four warps alternate, so that each bank holds one run of
/// each, and rows of uneven density even out.
constexpr int thread_of_run(int run) { return run % kWarpgroupWarps * kWarpThreads + run / kWarpgroupWarps; }

constexpr int run_of_thread(int thread) { return thread % kWarpThreads * kWarpgroupWarps + thread / kWarpThreads; }

/// The position of the next word.
constexpr u32 step_from(u32 position, u32 wrap) {
  return position + kStepBytes < wrap ? position + kStepBytes : position + kStepBytes - wrap;
}

}  // namespace sievemm::kernels::bitmap
