// Between a dense matrix on the GPU and the layout of tile.hpp, with the threads of two_of_four/pack.cuh.
#pragma once

#include "cuda/layouts/split/tile.hpp"
#include "cuda/layouts/two_of_four/pack.cuh"

namespace sievemm::kernels {

/// `violating` has a byte for each tile. It and `census` start as zeros.
template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    survey_split(const CutMatrix matrix, const Word nonzero_bits, u8* violating, Census* census) {
  u32 nonzeros = 0;
  for_each_piece<Word>(matrix, [&](PieceAt<Word> at) {
    split::Parts<Word> parts;
    nonzeros += parts.compress(at.read().words, nonzero_bits);
    if (parts.violates_pattern()) violating[at.tile] = 1;
  });
  count_in(*census, nonzeros);
}

template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    compress_split(const CutMatrix matrix, const Word nonzero_bits, const u64* offsets, u8* tiles) {
  for_each_piece<Word>(matrix, [&](PieceAt<Word> at) {
    split::Parts<Word> parts;
    parts.compress(at.read().words, nonzero_bits);
    parts.store(tiles, at.storage(), offsets[at.tile], at.row, at.piece);
  });
}

template <class Word>
__global__ void __launch_bounds__(kPatternThreads)
    expand_split(const CutMatrix matrix, const TiledMatrix w, Word* dense) {
  for_each_piece<Word>(matrix, [&](PieceAt<Word> at) {
    split::Parts<Word> parts;
    parts.load(w.tiles, at.storage(), w.offsets[at.tile], at.row, at.piece);
    typename PieceAt<Word>::Dense run;
    parts.expand(run.words);
    at.write(run, dense);
  });
}

}  // namespace sievemm::kernels
