// How the sm80 kernel keeps rows in shared memory, and how a block's threads bring them there.
#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/device/ptx/arithmetic.cuh"
#include "cuda/device/ptx/async_copy.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/sm80/config.hpp"

namespace sievemm::kernels {

/// An index in two parts: one that depends only on the thread, and one that is a constant in an unrolled loop.
struct Index {
  u32 own;
  u32 further;

  constexpr u32 total() const { return own + further; }
  /// The same index, with only whole multiples of `unit` in its constant.
  constexpr Index in_units(u32 unit) const { return {own + further % unit, further / unit * unit}; }
};

/// Has some thread of the block call visit(line, cell) for each cell of a grid. Neighbouring threads take neighbouring
/// cells, and a thread's own are constant distances apart, which keeps its addresses cheap.
template <int kThreads, int kLines, int kCells, int kMaxUnrolled = 16, class Visit>
__device__ void share_out(Visit visit) {
  constexpr int kAcross = power_of_two_in(kCells, power_of_two_in(kThreads, 1024));
  constexpr int kDown = kThreads / kAcross;
  constexpr int kTurnsAcross = kCells / kAcross;
  constexpr int kTurns = (kLines + kDown - 1) / kDown * kTurnsAcross;
#pragma unroll(kTurns <= kMaxUnrolled ? kTurns : 1)
  for (u32 turn = 0; turn < kTurns; ++turn) {
    const Index line{threadIdx.x / kAcross % kDown, turn / kTurnsAcross * kDown};
    const Index cell{threadIdx.x % kAcross, turn % kTurnsAcross * kAcross};
    if (kLines % kDown == 0 || line.total() < kLines) visit(line, cell);
  }
}

/// Lines of `kChunks` times 16 bytes, with no gaps. Chunks change places within a line, so that the same chunk of 8
/// lines covers all banks, as 8 chunks in a row do. With 4 chunks:
///
///   line    0         1         2         3         4         5         6         7
///   holds   0 1 2 3   0 1 2 3   1 0 3 2   1 0 3 2   2 3 0 1   2 3 0 1   3 2 1 0   3 2 1 0
template <int kChunks>
struct Panel {
  static constexpr u32 kLineBytes = kChunks * kChunkBytes;
  static constexpr u32 kTurn = power_of_two_in(kChunks, 8);  // chunks that change places among themselves

  __device__ static u32 offset(Index line, Index chunk) {
    line = line.in_units(8);
    chunk = chunk.in_units(kTurn);
    return ptx::opaque(line.own * kLineBytes + (chunk.own ^ (line.own % 8 * kTurn / 8)) * kChunkBytes) +
           line.further * kLineBytes + chunk.further * kChunkBytes;
  }
};

/// A block's rows of a dense matrix, on their way into a panel for each k-tile. If `kInPairs`, lines i and i + 8 of
/// every 16 get neighbouring rows, so that a thread's outputs are neighbours in Y.
template <Config kConfig, int kLines, bool kInPairs>
class PanelLoader {
  static constexpr u32 kColumns = kConfig.columns;
  static constexpr int kChunks = Sm80Config{kConfig}.chunks_of(kColumns);

 public:
  __device__ PanelLoader(const TiledMatrix& matrix, u32 rows, u32 top)
      : matrix_(matrix), first_row_(matrix.tiles + top * matrix.pitch), rows_left_(rows - top) {}

  /// Columns past the end are zeros. Rows past the end stay as they are: they reach only accumulators that are not
  /// stored.
  __device__ void request(u32 panel, u32 k_tile) const {
    const u8* corner = first_row_ + u64{k_tile} * Panel<kChunks>::kLineBytes;
    const u32 columns_left = matrix_.columns - k_tile * kColumns;
    if (columns_left >= kColumns) {
      return share_out<kConfig.threads(), kLines, kChunks>([&](Index line, Index chunk) {
        ptx::copy_async(panel + Panel<kChunks>::offset(line, chunk), source(corner, line, chunk), has(line));
      });
    }
    share_out<kConfig.threads(), kLines, kChunks, 1>([&](Index line, Index chunk) {
      const auto bytes = static_cast<int>(columns_left * bytes_of(kConfig.operands.x) - chunk.total() * kChunkBytes);
      if (has(line)) copy_at_edge(panel + Panel<kChunks>::offset(line, chunk), source(corner, line, chunk), bytes);
    });
  }

 private:
  /// cp.async would read all of a chunk in which the row ends, and the buffer may end there too.
  __device__ static void copy_at_edge(u32 destination, const u8* source, int bytes) {
    if (bytes >= kChunkBytes) return ptx::copy_async(destination, source);
    ptx::store_shared(destination, uint4{0, 0, 0, 0});
#pragma unroll 1
    for (int i = 0; i < bytes; ++i) ptx::store_shared(destination + i, source[i]);
  }

  static constexpr Index row_of(Index line) {
    if (!kInPairs) return line;
    const auto [own, further] = line.in_units(kStripRows);
    return {own / kStripRows * kStripRows + own % 8 * 2 + own / 8 % 2, further};
  }

  __device__ bool has(Index line) const {
    const Index row = row_of(line);
    return static_cast<int>(row.further) < static_cast<int>(ptx::opaque(rows_left_ - row.own));
  }

  __device__ const u8* source(const u8* corner, Index line, Index chunk) const {
    const Index row = row_of(line);
    return corner + (row.own * matrix_.pitch + i64{chunk.own} * kChunkBytes) + row.further * matrix_.pitch +
           i64{chunk.further} * kChunkBytes;
  }

  const TiledMatrix& matrix_;
  const u8* first_row_;
  u32 rows_left_;
};

}  // namespace sievemm::kernels
