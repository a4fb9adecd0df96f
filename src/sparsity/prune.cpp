// Magnitude pruning by radix selection: a histogram of each digit of the magnitudes, from the top, finds the smallest
// one that survives. For a large 16-bit matrix that is one pass, and a second writes the result.
#include "sievemm/prune.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "sievemm/forms.hpp"
#include "sparsity/magnitude.hpp"
#include "sparsity/nonzeros.hpp"

namespace sievemm {
namespace {

/// Prunes ranges of elements, each cut into `parts` for as many threads. Loops that store work on local copies of the
/// members: the compiler can't rule out that a store changes a member, and would not vectorise.
template <class E>
class Pruner {
 public:
  using Word = typename E::Word;

  Pruner(const TensorView& source, const MutableTensorView& result, std::int64_t length, int parts)
      : source_(source.data),
        result_(result.data),
        magnitude_(magnitude_of<Word>(source.dtype)),
        length_(length),
        parts_(parts),
        // No more buckets than elements, so that short rows take linear time too.
        digit_bits_(std::clamp(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length))) - 3, 2,
                               std::min(kKeyBits, 16))),
        histograms_(static_cast<std::size_t>(parts) << digit_bits_),
        ties_(parts) {}

  /// Copies the `keep` largest of the range at `start` to the result, which holds zeros. `keep` is at least 1.
  void keep_largest(std::int64_t start, std::int64_t keep) {
    const Word threshold = select(start, keep);
    for (std::int64_t& ties : ties_) {
      ties = std::min(ties, keep);
      keep -= ties;
    }
    for_each_part(start, [&](int part, std::int64_t first, std::int64_t last) {
      const std::int64_t cut = after_ties(first, last, threshold, ties_[part]);
      copy_if(first, cut, [threshold](Word key) { return key >= threshold; });
      copy_if(cut, last, [threshold](Word key) { return key > threshold; });
    });
  }

 private:
  static constexpr int kKeyBits = std::numeric_limits<Word>::digits;
  static constexpr std::int64_t kBatch = 256;  // keys that are made together, in a loop that vectorises

  template <class Work>
  void for_each_part(std::int64_t start, const Work& work) const {
    if (parts_ == 1) return work(0, start, start + length_);
    const std::int64_t share = length_ / parts_;
#pragma omp parallel for
    for (int part = 0; part < parts_; ++part) {
      work(part, start + part * share, start + (part + 1 == parts_ ? length_ : (part + 1) * share));
    }
  }

  std::int64_t* histogram(int part) { return histograms_.data() + (static_cast<std::size_t>(part) << digit_bits_); }

  /// Returns the `keep`th largest key. Leaves in `keep` how many of its equals survive, and in ties_ how many of them
  /// each part has.
  Word select(std::int64_t start, std::int64_t& keep) {
    std::uint64_t prefix = 0;
    for (int shift = kKeyBits; shift > 0;) {
      const int bits = std::min(digit_bits_, shift);
      shift -= bits;
      prefix <<= bits;
      const std::uint64_t buckets = std::uint64_t{1} << bits;
      for_each_part(start, [&](int part, std::int64_t first, std::int64_t last) {
        count_digits(first, last, shift, prefix, buckets, histogram(part));
      });
      for (std::uint64_t digit = buckets - 1;; --digit) {
        std::int64_t total = 0;
        for (int part = 0; part < parts_; ++part) total += ties_[part] = histogram(part)[digit];
        if (total >= keep) {
          prefix |= digit;
          break;
        }
        keep -= total;
      }
    }
    return static_cast<Word>(prefix);
  }

  /// Counts the digit at `shift` of the keys that start with `prefix`.
  void count_digits(std::int64_t first, std::int64_t last, int shift, std::uint64_t prefix, std::uint64_t buckets,
                    std::int64_t* counts) const {
    std::array<Word, kBatch> keys;  // not zeroed, which would cost more than a short row does
    const void* source = source_;
    const pruning::Magnitude<Word> magnitude = magnitude_;
    std::fill_n(counts, buckets, 0);
    for (; first < last; first += kBatch) {
      const std::int64_t count = std::min(kBatch, last - first);
      for (std::int64_t i = 0; i < count; ++i) keys[i] = magnitude.key(E::load(source, first + i));
      for (std::int64_t i = 0; i < count; ++i) {
        const std::uint64_t digit = (std::uint64_t{keys[i]} >> shift) ^ prefix;
        if (digit < buckets) ++counts[digit];
      }
    }
  }

  /// The index just after `ties` keys that equal the threshold. There are that many before `last`.
  std::int64_t after_ties(std::int64_t index, std::int64_t last, Word threshold, std::int64_t ties) const {
    const auto is_tie = [&](std::int64_t at) { return magnitude_.key(E::load(source_, at)) == threshold ? 1 : 0; };
    for (; ties > 0 && index + kBatch <= last; index += kBatch) {
      int in_batch = 0;
      for (std::int64_t i = 0; i < kBatch; ++i) in_batch += is_tie(index + i);
      if (in_batch >= ties) break;
      ties -= in_batch;
    }
    while (ties > 0) ties -= is_tie(index++);
    return index;
  }

  template <class Survives>
  void copy_if(std::int64_t first, std::int64_t last, Survives survives) const {
    const void* source = source_;
    void* result = result_;
    const pruning::Magnitude<Word> magnitude = magnitude_;
    for (std::int64_t index = first; index < last; ++index) {
      const Word bits = E::load(source, index);
      E::store(result, index, survives(magnitude.key(bits)) ? bits : 0);
    }
  }

  const void* source_;
  void* result_;
  pruning::Magnitude<Word> magnitude_;
  std::int64_t length_;
  int parts_;
  int digit_bits_;
  std::vector<std::int64_t> histograms_;
  std::vector<std::int64_t> ties_;
};

/// Threads take whole ranges if there are several, and parts of the range if there is one.
template <class E>
void prune_ranges(const TensorView& source, const MutableTensorView& result, std::int64_t length, std::int64_t keep) {
  const std::int64_t ranges = source.size() / length;
  const int threads = E::kWholeBytes && source.size() > kParallelWork ? omp_get_max_threads() : 1;
  if (ranges == 1) return Pruner<E>(source, result, length, threads).keep_largest(0, keep);
  std::vector<Pruner<E>> pruners(threads, Pruner<E>(source, result, length, 1));
#pragma omp parallel for num_threads(threads)
  for (std::int64_t range = 0; range < ranges; ++range)
    pruners[omp_get_thread_num()].keep_largest(range * length, keep);
}

}  // namespace

std::int64_t pruned_count(double sparsity, std::int64_t count) {
  if (std::isnan(sparsity) || sparsity < 0 || sparsity > 1) {
    refuse("The sparsity {} is not a fraction from 0 to 1. For 70%, give 0.7.", sparsity);
  }
  // The product can round across a whole number. The quotient rounds as the sparsity itself was rounded, so it decides.
  const auto share = [count](std::int64_t part) { return static_cast<double>(part) / static_cast<double>(count); };
  auto pruned = static_cast<std::int64_t>(sparsity * static_cast<double>(count));
  while (pruned < count && share(pruned + 1) <= sparsity) ++pruned;
  while (pruned > 0 && share(pruned) > sparsity) --pruned;
  return pruned;
}

Tensor prune(const Matrix& matrix, const PruneOptions& options) {
  require_host_numbers(matrix);
  const std::int64_t length = matrix.columns() * (options.per == PruneScope::row ? 1 : matrix.rows());
  const std::int64_t keep = length - pruned_count(options.sparsity, length);
  Tensor result = zeros(matrix.dtype(), {matrix.rows(), matrix.columns()});
  if (keep == 0 || matrix.rows() == 0) return result;
  const ConstTensor source = to_dense(matrix);
  with_elements(source.dtype, [&]<class E>(E) { prune_ranges<E>(source, result, length, keep); });
  return result;
}

}  // namespace sievemm
