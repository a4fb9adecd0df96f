// Between a dense matrix on the GPU and the layout of tile.hpp. A block takes a tile at a time, and a
// thread one piece of a row.
#pragma once

#include "cuda/device/passes/runs.cuh"
#include "cuda/layouts/two_of_four/tile.hpp"

namespace sievemm::kernels {

static_assert(kPatternThreads == two_of_four::kTileRows * two_of_four::kTilePieces);

/// Calls visit(tile's offset in bytes, row in it, piece in it, row of the matrix, first column). `matrix` is cut into
/// tiles.
template <class Word, class Visit>
__device__ void for_each_piece(const CutMatrix& matrix, Visit visit) {
  using namespace two_of_four;
  const int row = static_cast<int>(threadIdx.x / kTilePieces);
  const int piece = static_cast<int>(threadIdx.x % kTilePieces);
  PieceWalk at(matrix, kTileRows, kTilePieces * Piece<Word>::kColumns, blockIdx.x, gridDim.x);
  for (i64 tile = blockIdx.x; tile < matrix.pieces; tile += gridDim.x, at.advance()) {
    visit(tile * tile_bytes(sizeof(Word)), row, piece, at.row() + row, at.column() + piece * Piece<Word>::kColumns);
  }
}

/// `census` starts as zeros.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    compress_two_of_four(const CutMatrix matrix, const Word nonzero_bits, u8* tiles, Census* census) {
  using Piece = two_of_four::Piece<Word>;
  u32 nonzeros = 0;
  for_each_piece<Word>(matrix, [&](i64 tile, int row, int piece, i64 matrix_row, i64 column) {
    Piece packed;
    const int count = packed.compress(Run<Word, Piece::kColumns>::load(matrix, matrix_row, column).words, nonzero_bits);
    packed.store(tiles + tile, row, piece);
    if (count < 0) census->violates_pattern = 1;
    nonzeros += count;
  });
  count_in(*census, nonzeros);
}

template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    expand_two_of_four(const CutMatrix matrix, const u8* tiles, Word* dense) {
  using Piece = two_of_four::Piece<Word>;
  for_each_piece<Word>(matrix, [&](i64 tile, int row, int piece, i64 matrix_row, i64 column) {
    Piece packed;
    packed.load(tiles + tile, row, piece);
    Run<Word, Piece::kColumns> run;
    packed.expand(run.words);
    run.store(dense, matrix, matrix_row, column);
  });
}

}  // namespace sievemm::kernels
