// Between a dense matrix on the GPU and the layout of tile.hpp. A block takes a tile at a time, and a
// thread one piece of a row.
#pragma once

#include "cuda/device/passes/runs.cuh"
#include "cuda/layouts/two_of_four/tile.hpp"

namespace sievemm::kernels {

static_assert(kPatternThreads == two_of_four::kTileRows * two_of_four::kTilePieces);

/// A thread's piece of a row.
template <class Word>
struct PieceAt {
  using Dense = Run<Word, two_of_four::Piece<Word>::kColumns>;

  const CutMatrix& matrix;
  i64 tile;
  u32 row;
  u32 piece;

  __device__ two_of_four::Storage storage() const {
    return two_of_four::Storage::of(matrix.rows, matrix.columns, sizeof(Word));
  }
  __device__ two_of_four::Slot slot() const { return storage().slot(row, piece); }
  __device__ Dense read() const { return Dense::load(matrix, row, column()); }
  __device__ void write(const Dense& run, Word* dense) const { run.store(dense, matrix, row, column()); }
  __device__ i64 column() const { return i64{piece} * two_of_four::Piece<Word>::kColumns; }
};

/// Calls visit(PieceAt). `matrix` is cut into tiles.
template <class Word, class Visit>
__device__ void for_each_piece(const CutMatrix& matrix, Visit visit) {
  using namespace two_of_four;
  PieceWalk at(matrix, kTileRows, kTilePieces, blockIdx.x, gridDim.x);
  for (i64 tile = blockIdx.x; tile < matrix.pieces; tile += gridDim.x, at.advance()) {
    visit(PieceAt<Word>{matrix, tile, static_cast<u32>(at.row()) + threadIdx.x / kTilePieces,
                        static_cast<u32>(at.column()) + threadIdx.x % kTilePieces});
  }
}

/// Ends the launch, with one message however many threads come here.
inline __device__ void fail_for_violation() {
  static u32 reports = 0;
  if (atomicAdd(&reports, 1) == 0) {
    __assertfail("the s8 matrix to pack is 2:4; prune it first", "sievemm", 0, "pack_bare", 1);
  }
}

/// `census` starts as zeros, or is null where no host waits to hear of a piece that violates the pattern. Such a piece
/// of floats then gets NaN, which fills its row of Y. An integer has no such value.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    compress_two_of_four(const CutMatrix matrix, const Word nonzero_bits, u8* tiles, Census* census) {
  u32 nonzeros = 0;
  bool violates = false;
  for_each_piece<Word>(matrix, [&](PieceAt<Word> at) {
    two_of_four::Piece<Word> packed;
    const int count = packed.compress(at.read().words, nonzero_bits);
    if (count < 0 && census == nullptr) packed.values[0] = nonzero_bits;
    packed.store(tiles, at.slot());
    violates |= count < 0;
    nonzeros += count;
  });
  const bool is_integer = nonzero_bits == static_cast<Word>(~Word{0});
  if (census != nullptr) {
    if (violates) census->violates_pattern = 1;
    count_in(*census, nonzeros);
  } else if (violates && is_integer) {
    fail_for_violation();  // a call inside the loop would spill
  }
}

template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    expand_two_of_four(const CutMatrix matrix, const u8* tiles, Word* dense) {
  for_each_piece<Word>(matrix, [&](PieceAt<Word> at) {
    two_of_four::Piece<Word> packed;
    packed.load(tiles, at.slot());
    typename PieceAt<Word>::Dense run;
    packed.expand(run.words);
    at.write(run, dense);
  });
}

}  // namespace sievemm::kernels
