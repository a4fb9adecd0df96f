// Pruning to 2:4 or 1:2, by the rules of rule.hpp.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/parallel.hpp"
#include "core/vector_level.hpp"
#include "sievemm/forms.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/host_pattern.hpp"
#include "sparsity/magnitude.hpp"

namespace sievemm {
namespace {

// Whole tiles of either size. Four rows of any type also fill whole bytes, so no two threads write to one.
constexpr int kStripeRows = 4;
constexpr int kBlockColumns = 256;

/// A piece of the matrix, padded with zeros, so that the loops over it have no edges and vectorise.
template <class Word, int kRows>
struct alignas(64) Block {
  std::array<std::array<Word, kBlockColumns>, kRows> elements;
  std::array<std::array<Word, kBlockColumns>, kRows> keys;
};

/// pruning::strip_keeps for a vector of groups: each lane meets the others of its group, turned past it step by step.
template <int kSize, class Word, int... kLane>
struct StripLanes {
  using Vector [[gnu::vector_size(sizeof...(kLane) * sizeof(Word))]] = Word;

  static void prune(Word* elements, const Word* keys) {
    Vector own;
    Vector bits;
    std::memcpy(&own, keys, sizeof own);
    std::memcpy(&bits, elements, sizeof bits);
    Vector ahead = {};
    meet<1>(own, ahead);
    bits = ahead < kSize / 2 ? bits : 0;
    std::memcpy(elements, &bits, sizeof bits);
  }

  template <int kStep>
  static void meet(const Vector& own, Vector& ahead) {
    const Vector other = __builtin_shufflevector(own, own, (kLane / kSize * kSize + (kLane + kStep) % kSize)...);
    const Vector is_earlier = {Word{kLane % kSize + kStep >= kSize}...};
    ahead += other == own ? is_earlier : 0;
    ahead = other > own ? ahead + 1 : ahead;
    if constexpr (kStep + 1 < kSize) meet<kStep + 1>(own, ahead);
  }
};

template <int kSize, class Word, int... kLane>
void prune_strips(Block<Word, 1>& block, std::integer_sequence<int, kLane...>) {
  for (int first = 0; first < kBlockColumns; first += sizeof...(kLane)) {
    StripLanes<kSize, Word, kLane...>::prune(&block.elements[0][first], &block.keys[0][first]);
  }
}

/// It is long and gains nothing from wider vectors, so one copy serves every level.
template <int kSize, class Word>
[[gnu::noinline]] void prune_tiles(Block<Word, kSize>& block, int width, const pruning::Magnitude<Word>& magnitude) {
  for (int first = 0; first < width; first += kSize) {
    Word tile[kSize * kSize];  // NOLINT(modernize-avoid-c-arrays): the rule takes plain arrays
    for (int i = 0; i < kSize * kSize; ++i) tile[i] = block.keys[i / kSize][first + i % kSize];
    const pruning::Choice kept = pruning::tile_keeps(tile, magnitude);
    for (int i = 0; i < kSize * kSize; ++i) {
      block.elements[i / kSize][first + i % kSize] &= -Word{(kept & pruning::choice_of(i)) != 0};
    }
  }
}

template <class E>
struct Job {
  const void* in;
  void* out;
  std::int64_t rows;
  std::int64_t columns;
  pruning::Magnitude<typename E::Word> magnitude;
};

/// Calls `prune(block, width)` along kRows rows. The job is a copy, which no store can change, so the loops vectorise.
template <int kRows, class E, class Prune>
void prune_rows(const Job<E> job, std::int64_t top, const Prune& prune) {
  using Word = typename E::Word;
  const auto height = static_cast<int>(std::min<std::int64_t>(kRows, job.rows - top));
  Block<Word, kRows> block;
  for (std::int64_t left = 0; left < job.columns; left += kBlockColumns) {
    const auto width = static_cast<int>(std::min<std::int64_t>(kBlockColumns, job.columns - left));
    const auto each_row = [&](const auto& move) {
      for (int row = 0; row < height; ++row) {
        const std::int64_t first = (top + row) * job.columns + left;
        // A constant count becomes a few vector moves.
        width == kBlockColumns ? move(first, kBlockColumns, block.elements[row].data())
                               : move(first, width, block.elements[row].data());
      }
    };
    if (width < kBlockColumns || height < kRows) block.elements = {};
    each_row([&](std::int64_t first, int count, Word* words) {
      if constexpr (E::kWholeBytes) prefetch_next_page(static_cast<const Word*>(job.in) + first, count * sizeof(Word));
      E::load_many(job.in, first, count, words);
    });
    for (int row = 0; row < kRows; ++row) {
      for (int i = 0; i < kBlockColumns; ++i) block.keys[row][i] = job.magnitude.key(block.elements[row][i]);
    }
    prune(block, width);
    each_row([&](std::int64_t first, int count, const Word* words) { E::store_many(job.out, first, count, words); });
  }
}

template <int kSize, class E>
void prune_stripe(const Job<E>& job, std::int64_t top, PruneMethod method, VectorLevel level) {
  using Word = typename E::Word;
  const std::int64_t bottom = std::min(top + kStripeRows, job.rows);
  with_vectors(level, [&]<class Level>(Level) {
    constexpr int kLanes = std::max<int>(vector_bytes(Level::value) / sizeof(Word), kSize);
    if (method == PruneMethod::strip) {
      for (std::int64_t row = top; row < bottom; ++row) {
        prune_rows<1>(job, row,
                      [](auto& block, int) { prune_strips<kSize>(block, std::make_integer_sequence<int, kLanes>()); });
      }
    } else {
      for (std::int64_t row = top; row < bottom; row += kSize) {
        prune_rows<kSize>(job, row, [&](auto& block, int width) { prune_tiles<kSize>(block, width, job.magnitude); });
      }
    }
  });
}

}  // namespace

void prune_on_host(const Matrix& matrix, const MutableTensorView& result, Pattern pattern, PruneMethod method) {
  const VectorLevel level = chosen_vector_level();
  const ConstTensor source = to_dense(matrix);
  with_elements(source.dtype, [&]<class E>(E) {
    const Job<E> job{source.data, result.data, matrix.rows(), matrix.columns(),
                     magnitude_of<typename E::Word>(source.dtype)};
#pragma omp parallel for num_threads(team_if(source.size() > kParallelWork))
    for (std::int64_t top = 0; top < job.rows; top += kStripeRows) {
      pattern == Pattern::two_of_four ? prune_stripe<4>(job, top, method, level)
                                      : prune_stripe<2>(job, top, method, level);
    }
  });
}

}  // namespace sievemm
