// Finds the `keep`th largest magnitude of a range, exactly, in time that is linear in its length.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "core/parallel.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/magnitude.hpp"
#include "sparsity/masks.hpp"

namespace sievemm {

/// The keys of an array's elements, which are in the order of their magnitudes. Loops that store take a copy: the
/// compiler can't rule out that a store changes what a reference names, and would not vectorise.
template <class E>
struct Keys {
  const void* elements;
  pruning::Magnitude<typename E::Word> magnitude;

  typename E::Word operator[](std::int64_t index) const { return magnitude.key(E::load(elements, index)); }
};

struct Range {
  std::int64_t first;
  std::int64_t last;
};

/// The keys of a range that equal the threshold, of which the first survive.
struct Ties {
  std::int64_t kept;
  std::int64_t all;
};

inline constexpr std::int64_t kMaxKeysInCache = 1 << 17;

namespace selection {

/// Counts up to 2^15 in lanes as narrow as it can, of which a vector holds the most.
template <class Word>
using Counter = std::conditional_t<sizeof(Word) == 1, std::uint16_t, Word>;

template <class Word>
std::int64_t count_from(const Word* keys, std::int64_t count, Word least) {
  constexpr std::int64_t kBatch = 1 << 15;
  std::int64_t total = 0;
  for (std::int64_t first = 0; first < count; first += kBatch) {
    const std::int64_t last = std::min(count, first + kBatch);
    Counter<Word> in_batch = 0;
#pragma GCC unroll 4
    for (std::int64_t i = first; i < last; ++i) in_batch += keys[i] >= least ? 1 : 0;
    total += in_batch;
  }
  return total;
}

/// A threshold that `keep` of the keys reach, with their ties. It decides a bit with each pass, which only compares.
template <class Word>
std::pair<Word, Ties> bisect(const Word* keys, std::int64_t count, std::int64_t keep) {
  Word threshold = 0;
  std::int64_t reaching = count;
  std::int64_t above = 0;
  for (int bit = std::numeric_limits<Word>::digits - 1; bit >= 0 && reaching > keep; --bit) {
    const auto trial = static_cast<Word>(threshold | Word{1} << bit);
    const std::int64_t found = count_from(keys, count, trial);
    threshold = found >= keep ? trial : threshold;
    (found >= keep ? reaching : above) = found;
  }
  return {threshold, {keep - above, reaching - above}};
}

/// Keys from `low` to `high`, both included, in buckets of 2^shift.
template <class Word>
struct Window {
  static constexpr int kBucketBits = 12;

  Word low;
  Word high;

  int shift() const {
    return std::max(static_cast<int>(std::bit_width(static_cast<Word>(high - low))) - kBucketBits, 0);
  }
};

struct Histogram {
  std::int64_t above = 0;  ///< the window
  std::array<std::int64_t, 1 << Window<unsigned>::kBucketBits> buckets = {};
};

constexpr std::int64_t sample_size(std::int64_t length) { return std::min<std::int64_t>(length / 64, 1 << 14); }

/// Somewhere in the `i`th of equal stretches. Equal steps could meet the same few columns in every row.
constexpr std::int64_t sampled_place(std::int64_t length, std::int64_t i) {
  constexpr std::uint64_t kScramble = 0x9e3779b97f4a7c15;
  const std::int64_t step = length / sample_size(length);
  return i * step + static_cast<std::int64_t>(i * kScramble >> 32) % step;
}

/// A window that almost surely holds the threshold, and few other keys.
template <class E>
Window<typename E::Word> sampled_window(VectorLevel level, const Keys<E>& keys, Range range, std::int64_t keep) {
  using Word = typename E::Word;
  const std::int64_t length = range.last - range.first;
  const std::int64_t count = sample_size(length);
  std::vector<Word> sample(count);
  for (std::int64_t i = 0; i < count; ++i) sample[i] = keys[range.first + sampled_place(length, i)];
  const auto rank = static_cast<std::int64_t>(static_cast<double>(keep) / static_cast<double>(length) * count);
  const auto margin = static_cast<std::int64_t>(2 * std::sqrt(count));  // four standard deviations, or more
  const auto key_at = [&](std::int64_t place) {
    return with_vectors(level, [&](auto) { return bisect(sample.data(), count, place).first; });
  };
  return {rank + margin < count ? key_at(rank + margin) : Word{0},
          rank - margin > 0 ? key_at(rank - margin) : std::numeric_limits<Word>::max()};
}

/// Writes each key's distance from the window's start, and whether it lies inside. Returns how many lie above.
template <class E, class Word>
std::int64_t locate(const Keys<E> keys, std::int64_t first, std::int64_t count, const Window<Word> window,
                    Word* __restrict offsets, Word* __restrict is_inside) {
  if constexpr (E::kWholeBytes)
    prefetch_next_page(static_cast<const Word*>(keys.elements) + first, count * sizeof(Word));
  const auto width = static_cast<Word>(window.high - window.low);
  Counter<Word> above = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const Word key = keys[first + i];
    above += key > window.high ? 1 : 0;
    offsets[i] = static_cast<Word>(key - window.low);
    is_inside[i] = offsets[i] <= width ? 1 : 0;
  }
  return above;
}

/// Only the keys in the window are counted one at a time.
template <class E>
void fill_histogram(VectorLevel level, const Keys<E>& keys, Range range, Window<typename E::Word> window,
                    Histogram& histogram) {
  using Word = typename E::Word;
  constexpr std::int64_t kBatch = 2048 / sizeof(Word);
  constexpr std::array kWordTypes{DType::u8, DType::u16, DType::u32, DType::u64};
  const MaskCodec codec(kWordTypes[std::countr_zero(sizeof(Word))], level);
  const int shift = window.shift();
  alignas(64) std::array<Word, kBatch> offsets;
  alignas(64) std::array<Word, kBatch> is_inside;
  std::array<Word, kBatch> inside;
  std::array<std::uint8_t, kBatch / 8> mask;
  for (std::int64_t first = range.first; first < range.last; first += kBatch) {
    const std::int64_t count = std::min(kBatch, range.last - first);
    histogram.above +=
        with_vectors(level, [&](auto) { return locate(keys, first, count, window, offsets.data(), is_inside.data()); });
    const std::int64_t found = codec.mark(is_inside.data(), count, mask.data());
    if (window.low == window.high) {
      histogram.buckets[0] += found;
    } else {
      codec.compress(offsets.data(), count, mask.data(), inside.data(), kBatch);
      for (std::int64_t i = 0; i < found; ++i) ++histogram.buckets[inside[i] >> shift];
    }
  }
}

template <class E>
void write_keys(const Keys<E> keys, const Range range, typename E::Word* __restrict out) {
  for (std::int64_t i = 0; i < range.last - range.first; ++i) out[i] = keys[range.first + i];
}

}  // namespace selection

/// For up to kMaxKeysInCache keys, which it writes to `buffer`. Where it keeps all the ties, the threshold may lie
/// below the smallest survivor.
template <class E>
auto select_in_cache(VectorLevel level, const Keys<E>& keys, Range range, std::int64_t keep, typename E::Word* buffer) {
  return with_vectors(level, [&](auto) {
    selection::write_keys(keys, range, buffer);
    return selection::bisect(buffer, range.last - range.first, keep);
  });
}

template <class Word>
struct Selection {
  Word threshold;
  std::vector<Ties> ties;  ///< of each part
};

/// For a longer range, in parts that follow each other and get a thread each. Each pass narrows a window of keys to one
/// of its buckets. The first window comes from a sample, so that one pass is enough for 16 bits, and two for 32.
template <class E>
Selection<typename E::Word> select_in_parts(VectorLevel level, const Keys<E>& keys, const std::vector<Range>& parts,
                                            std::int64_t keep) {
  using Word = typename E::Word;
  using selection::Histogram;
  const int threads = static_cast<int>(parts.size());
  selection::Window<Word> window =
      selection::sampled_window(level, keys, {parts.front().first, parts.back().last}, keep);
  while (true) {
    std::vector<Histogram> histograms(threads);
#pragma omp parallel for num_threads(team(threads))
    for (int part = 0; part < threads; ++part)
      selection::fill_histogram(level, keys, parts[part], window, histograms[part]);

    std::int64_t wanted = keep;
    for (const Histogram& histogram : histograms) wanted -= histogram.above;
    if (wanted <= 0) {
      window = {static_cast<Word>(window.high + 1), std::numeric_limits<Word>::max()};
      continue;
    }
    const int shift = window.shift();
    auto bucket = static_cast<std::int64_t>(static_cast<Word>(window.high - window.low) >> shift);
    for (; bucket >= 0; --bucket) {
      std::int64_t total = 0;
      for (const Histogram& histogram : histograms) total += histogram.buckets[bucket];
      if (total >= wanted) break;
      wanted -= total;
    }
    if (bucket < 0) {
      window = {0, static_cast<Word>(window.low - 1)};
      continue;
    }
    const auto low = static_cast<Word>(window.low + (static_cast<Word>(bucket) << shift));
    window = {low, static_cast<Word>(low + std::min<Word>(window.high - low, (Word{1} << shift) - 1))};
    if (shift > 0) continue;

    Selection<Word> result{low, {}};
    for (const Histogram& histogram : histograms) {
      const std::int64_t all = histogram.buckets[bucket];
      result.ties.push_back({std::min(all, wanted), all});
      wanted -= result.ties.back().kept;
    }
    return result;
  }
}

}  // namespace sievemm
