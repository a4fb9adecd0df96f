// A Codec turns a DenseTile into a tile of varying size and back, on the host and on a GPU alike. Each of a warpgroup's
// threads has a part in it, and they may do theirs at once:
//
//   count(dense, thread)                        a word for what the thread has
//   size_of(counts)                             of the tile, from all of those in the order of their runs
//   write(dense, thread, counts, tile, bytes)   into zeroed memory
//   read(tile, bytes, thread, set)              calls set(row, column, weight) for the thread's weights. A zero may be
//                                               followed by the true weight
#pragma once

#include "cuda/layouts/bitmap/dense_tile.hpp"
#include "cuda/layouts/bitmap/runs.hpp"

namespace sievemm::kernels::bitmap {

struct TileSize {
  u32 nonzeros;
  u32 bytes;
};

template <class Element>
struct Codec {
  using Word = Element;
  static constexpr Format kFormat{sizeof(Word)};
  static constexpr u32 kEmptyBytes = kFormat.empty_tile_bytes();
  static constexpr u32 kFullBytes = kFormat.full_tile_bytes();

  static constexpr u32 count(const DenseTile<Word>& dense, int thread) {
    u32 nonzeros = 0;
    for (int cell = 0; cell < kCells; ++cell) {
      for (int i = 0; i < kFormat.cell_columns(); ++i) {
        nonzeros += u32{dense(row_of(thread, cell), kFormat.left_column_of(thread, cell) + i) != 0};
      }
    }
    return nonzeros;
  }

  static constexpr TileSize size_of(const u32* counts) {
    const u32 nonzeros = sum_of_first(counts, kWarpgroupThreads);
    return {nonzeros, kFormat.tile_bytes(nonzeros)};
  }

  static void write(const DenseTile<Word>& dense, int thread, const u32* counts, u8* tile, u32 bytes) {
    const u32 before = elements_before(kFormat, counts, thread, bytes);
    Runs<Word>::write(dense, thread, before, reinterpret_cast<Word*>(tile), bytes);
  }

  template <class Set>
  static void read(const u8* tile, u32 bytes, int thread, Set set) {
    Runs<Word>::read(reinterpret_cast<const Word*>(tile), bytes, thread, set);
  }
};

}  // namespace sievemm::kernels::bitmap
