// Pruning to 2:4 or 1:2. This file walks over the matrix, and rule.hpp decides.
#include <algorithm>
#include <array>

#include "sievemm/forms.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/host_pattern.hpp"
#include "sparsity/magnitude.hpp"

namespace sievemm {
namespace {

// Whole tiles of either size. Four rows of any type also fill whole bytes, so no two threads write to one.
constexpr int kBlockRows = 4;
constexpr int kBlockColumns = 256;

/// A piece of the matrix, padded with zeros, so that the loops over it have no edges and vectorise.
template <class Word>
using Block = std::array<std::array<Word, kBlockColumns>, kBlockRows>;

// NOLINTBEGIN(modernize-avoid-c-arrays): the rule takes plain arrays
template <int kSize, class Word>
void prune_strips(Block<Word>& block, const Block<Word>& keys) {
  for (int row = 0; row < kBlockRows; ++row) {
    for (int first = 0; first < kBlockColumns; first += kSize) {
      Word group[kSize];
#pragma GCC unroll 4
      for (int i = 0; i < kSize; ++i) group[i] = keys[row][first + i];
#pragma GCC unroll 4
      for (int i = 0; i < kSize; ++i) block[row][first + i] &= -Word{pruning::strip_keeps(group, i)};
    }
  }
}

template <int kSize, class Word>
void prune_tiles(Block<Word>& block, const Block<Word>& keys, int width, const pruning::Magnitude<Word>& magnitude) {
  for (int row = 0; row < kBlockRows; row += kSize) {
    for (int first = 0; first < width; first += kSize) {
      Word tile[kSize * kSize];
      for (int i = 0; i < kSize * kSize; ++i) tile[i] = keys[row + i / kSize][first + i % kSize];
      const pruning::Choice kept = pruning::tile_keeps(tile, magnitude);
      for (int i = 0; i < kSize * kSize; ++i) {
        block[row + i / kSize][first + i % kSize] &= -Word{(kept & pruning::choice_of(i)) != 0};
      }
    }
  }
}
// NOLINTEND(modernize-avoid-c-arrays)

template <int kSize, class Word>
void prune_block(Block<Word>& block, int width, pruning::Magnitude<Word> magnitude, PruneMethod method) {
  Block<Word> keys;
  for (int row = 0; row < kBlockRows; ++row) {
    for (int column = 0; column < kBlockColumns; ++column) keys[row][column] = magnitude.key(block[row][column]);
  }
  if (method == PruneMethod::strip) return prune_strips<kSize>(block, keys);
  prune_tiles<kSize>(block, keys, width, magnitude);
}

template <class E>
void prune_blocks(const TensorView& source, const MutableTensorView& result, Pattern pattern, PruneMethod method) {
  using Word = typename E::Word;
  const auto magnitude = magnitude_of<Word>(source.dtype);
  const auto prune_one = pattern == Pattern::two_of_four ? prune_block<4, Word> : prune_block<2, Word>;
  const std::int64_t rows = source.shape[0];
  const std::int64_t columns = source.shape[1];
  const void* in = source.data;
  void* out = result.data;
#pragma omp parallel for if (source.size() > kParallelWork)
  for (std::int64_t top = 0; top < rows; top += kBlockRows) {
    const auto height = static_cast<int>(std::min<std::int64_t>(kBlockRows, rows - top));
    for (std::int64_t left = 0; left < columns; left += kBlockColumns) {
      const auto width = static_cast<int>(std::min<std::int64_t>(kBlockColumns, columns - left));
      Block<Word> block = {};
      for (int row = 0; row < height; ++row) E::load_many(in, (top + row) * columns + left, width, block[row].data());
      prune_one(block, width, magnitude, method);
      for (int row = 0; row < height; ++row) E::store_many(out, (top + row) * columns + left, width, block[row].data());
    }
  }
}

}  // namespace

void prune_on_host(const Matrix& matrix, const MutableTensorView& result, Pattern pattern, PruneMethod method) {
  const ConstTensor source = to_dense(matrix);
  with_elements(source.dtype, [&]<class E>(E) { prune_blocks<E>(source, result, pattern, method); });
}

}  // namespace sievemm
