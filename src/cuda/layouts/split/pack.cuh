// Between a dense matrix on the GPU and the layout of tile.hpp, with the threads of two_of_four/pack.cuh.
#pragma once

#include "cuda/layouts/split/tile.hpp"
#include "cuda/layouts/two_of_four/pack.cuh"

namespace sievemm::kernels {

template <class Word>
using PieceRun = Run<Word, two_of_four::Piece<Word>::kColumns>;

/// `violating` has a byte for each tile. It and `census` start as zeros.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    survey_split(const CutMatrix matrix, const Word nonzero_bits, u8* violating, Census* census) {
  u32 nonzeros = 0;
  for_each_piece<Word>(matrix, [&](i64 tile, int /*row*/, int /*piece*/, i64 matrix_row, i64 column) {
    split::Parts<Word> parts;
    nonzeros += parts.compress(PieceRun<Word>::load(matrix, matrix_row, column).words, nonzero_bits);
    if (parts.violates_pattern()) violating[tile / two_of_four::tile_bytes(sizeof(Word))] = 1;
  });
  count_in(*census, nonzeros);
}

template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    compress_split(const CutMatrix matrix, const Word nonzero_bits, const u64* offsets, u8* tiles) {
  for_each_piece<Word>(matrix, [&](i64 tile, int row, int piece, i64 matrix_row, i64 column) {
    const u64 remainder = offsets[tile / two_of_four::tile_bytes(sizeof(Word))];
    split::Parts<Word> parts;
    parts.compress(PieceRun<Word>::load(matrix, matrix_row, column).words, nonzero_bits);
    parts.first.store(tiles + tile, row, piece);
    if (remainder != 0) parts.remainder.store(tiles + remainder, row, piece);
  });
}

template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    expand_split(const CutMatrix matrix, const TiledMatrix w, Word* dense) {
  for_each_piece<Word>(matrix, [&](i64 tile, int row, int piece, i64 matrix_row, i64 column) {
    const u64 remainder = w.offsets[tile / two_of_four::tile_bytes(sizeof(Word))];
    split::Parts<Word> parts;
    parts.first.load(w.tiles + tile, row, piece);
    if (remainder != 0) parts.remainder.load(w.tiles + remainder, row, piece);
    PieceRun<Word> run;
    parts.expand(run.words);
    run.store(dense, matrix, matrix_row, column);
  });
}

}  // namespace sievemm::kernels
