// The micro-kernels with tokens in their lanes, which multiply only nonzeros. kernel_loops.hpp says what an `Isa` is.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/kernels/micro_kernel.hpp"
#include "cpu/kernels/prefetch.hpp"

namespace sievemm::cpu_backend {
namespace {

/// Hides a value's origin from the compiler, which can then neither vectorise it nor repeat its sum in every address.
template <class Scalar>
[[gnu::always_inline]] inline Scalar in_register(Scalar value) {
  asm("" : "+r"(value));
  return value;
}

/// Swaps the off-diagonal quarters of each square of 2 * kSide bits, and then those of each quarter. That transposes
/// the words' low halves, and their high halves. Vectorised, the rounds would stall on each other's stores.
template <int kSide = kPanelRows / 2>
[[gnu::always_inline]] inline void transpose_bits(std::array<std::uint64_t, kPanelRows>& words) {
  constexpr std::uint64_t kLeftQuarters = ~std::uint64_t{0} / ((std::uint64_t{1} << kSide) + 1);
#pragma GCC unroll 16
  for (int square = 0; square < kPanelRows; square += 2 * kSide) {
#pragma GCC unroll 16
    for (int upper = square; upper < square + kSide; ++upper) {
      const std::uint64_t difference = in_register((words[upper] >> kSide ^ words[upper + kSide]) & kLeftQuarters);
      words[upper] ^= difference << kSide;
      words[upper + kSide] ^= difference;
    }
  }
  if constexpr (kSide > 1) transpose_bits<kSide / 2>(words);
}

template <class Isa, class Element>
SIEVEMM_TARGET PanelCursor open_kernel(PanelCursor start, std::int64_t columns, OpenPanel& open) {
  std::array<std::uint64_t, kPanelRows> words = {};
  std::int64_t count = 0;
  for (std::int64_t column = 0; column < columns; ++column) {
    const std::uint64_t mask = start.masks[column];
    words[column % kPanelRows] |= mask << (column & kPanelRows);
    open.starts[column] = count;
    count += __builtin_popcountll(mask);
  }
  transpose_bits(words);
  open.row_masks = words;
  const auto* values = static_cast<const Element*>(start.values);
  for (std::int64_t i = 0; i < count; i += Isa::kLanes) Isa::store(&open.values[i], Isa::widen(values + i));
  return {start.masks + columns, values + count};
}

// NOLINTBEGIN(*-avoid-c-arrays): a vector type loses its attributes as a template argument

/// The sums of one row, in registers.
template <class Isa, int Vectors>
struct RowSums {
  static constexpr std::size_t kTokens = std::size_t{Vectors} * Isa::kLanes;

  [[gnu::always_inline]] SIEVEMM_TARGET void load(const float* from) {
#pragma GCC unroll 8
    for (std::ptrdiff_t i = 0; i < Vectors; ++i) held[i] = Isa::load(from + i * Isa::kLanes);
  }

  [[gnu::always_inline]] SIEVEMM_TARGET void add(float weight, const float* x) {
    const auto weights = Isa::broadcast(weight);
#pragma GCC unroll 8
    for (std::ptrdiff_t i = 0; i < Vectors; ++i) {
      held[i] = Isa::multiply_add(weights, Isa::load(x + i * Isa::kLanes), held[i]);
    }
  }

  [[gnu::always_inline]] SIEVEMM_TARGET void store(float* to) const {
#pragma GCC unroll 8
    for (std::ptrdiff_t i = 0; i < Vectors; ++i) Isa::store(to + i * Isa::kLanes, held[i]);
  }

  typename Isa::Vector held[Vectors];
};

/// The end of a row is mispredicted, but the loop's branch runs well ahead of its multiply-adds, which hide that.
template <class Isa, int Vectors>
SIEVEMM_TARGET void skip_kernel(const OpenPanel& w, const float* x, float* sums, PanelCursor upcoming) {
  using Sums = RowSums<Isa, Vectors>;
  constexpr std::size_t kRowBytes = Sums::kTokens * sizeof(float);
  for (std::size_t byte = 0; byte <= kMaxSkipColumns * sizeof(ColumnMask); byte += kCacheLine) {
    prefetch<Cache::l2>(upcoming.masks, byte);
  }
  std::array<std::uint32_t, kMaxSkipColumns> next = w.starts;
  for (std::size_t row = 0; row < kPanelRows; ++row, sums += Sums::kTokens) {
    Sums chains;
    chains.load(sums);
    for (std::size_t line = 0; line < 3; ++line) prefetch<Cache::l2>(upcoming.values, (3 * row + line) * kCacheLine);
    for (std::size_t byte = 0; byte < kRowBytes; byte += kCacheLine) prefetch(sums, 2 * kRowBytes + byte);
    for (std::uint64_t mask = w.row_masks[row]; mask != 0; mask &= mask - 1) {
      const auto column = static_cast<std::size_t>(__builtin_ctzll(mask));
      chains.add(w.values[next[column]++], x + column * Sums::kTokens);
    }
    chains.store(sums);
  }
}

/// A place in the steps of a GatherRun.
template <class Isa, class Element>
struct GatherSteps {
  static constexpr std::ptrdiff_t kParts = kGroupRows / Isa::kLanes;

  explicit GatherSteps(const GatherRun& w) : places(w.places), values(static_cast<const Element*>(w.values)) {}

  SIEVEMM_TARGET typename Isa::Vector weights(std::ptrdiff_t part) const {
    return Isa::widen(values + part * Isa::kLanes);
  }

  void advance() {
    prefetch(places, kLookAhead);
    prefetch(values, kLookAhead);
    places += kGroupRows;
    values += kGroupRows;
  }

  const std::uint16_t* places;
  const Element* values;
};

/// Goes through a group's steps once for each set of rows whose sums fit the registers.
template <class Isa, class Element, int Vectors>
SIEVEMM_TARGET void gather_kernel(const GatherRun& w, const float* x, float* sums) {
  using Sums = RowSums<Isa, Vectors>;
  constexpr int kRows = std::min<int>(Isa::kLanes, std::bit_floor(unsigned{Isa::kSumVectors} / Vectors));
  GatherSteps<Isa, Element> start(w);
  for (const RowGroup& group : w.groups) {
    const float* chunk = in_register(x + group.chunk * w.chunk_places * Sums::kTokens);
    GatherSteps<Isa, Element> step = start;
    for (int first = 0; first < kGroupRows; first += kRows) {
      Sums chains[kRows];
#pragma GCC unroll 16
      for (int row = 0; row < kRows; ++row) chains[row].load(sums + group.rows[first + row] * Sums::kTokens);
      step = start;
      for (std::uint32_t left = group.steps; left > 0; --left, step.advance()) {
        alignas(64) float widened[Isa::kLanes];
        const float* weights = widened + first % Isa::kLanes;
        if constexpr (std::is_same_v<Element, float>) {
          weights = step.values + first;
        } else {
          Isa::store(widened, step.weights(first / Isa::kLanes));
          asm("" : "+m"(widened));  // a broadcast from memory takes no shuffle
        }
#pragma GCC unroll 16
        for (int row = 0; row < kRows; ++row)
          chains[row].add(weights[row], chunk + step.places[first + row] * Sums::kTokens);
      }
#pragma GCC unroll 16
      for (int row = 0; row < kRows; ++row) chains[row].store(sums + group.rows[first + row] * Sums::kTokens);
    }
    start = step;
  }
}

/// With one token, the lanes take a group's rows.
template <class Isa, class Element>
SIEVEMM_TARGET void gather_one_token_kernel(const GatherRun& w, const float* x, float* sums) {
  GatherSteps<Isa, Element> step(w);
  for (const RowGroup& group : w.groups) {
    const float* chunk = in_register(x + group.chunk * w.chunk_places);
    typename Isa::Vector chains[step.kParts];
#pragma GCC unroll 4
    for (int part = 0; part < step.kParts; ++part) chains[part] = Isa::gather(sums, &group.rows[part * Isa::kLanes]);
    for (std::uint32_t left = group.steps; left > 0; --left, step.advance()) {
#pragma GCC unroll 4
      for (std::ptrdiff_t part = 0; part < step.kParts; ++part) {
        const auto inputs = Isa::gather(chunk, step.places + part * Isa::kLanes);
        chains[part] = Isa::multiply_add(step.weights(part), inputs, chains[part]);
      }
    }
    std::array<float, kGroupRows> by_row;
#pragma GCC unroll 4
    for (int part = 0; part < step.kParts; ++part) Isa::store(&by_row[part * Isa::kLanes], chains[part]);
    for (int row = 0; row < kGroupRows; ++row) sums[group.rows[row]] = by_row[row];
  }
}

// NOLINTEND(*-avoid-c-arrays)

}  // namespace
}  // namespace sievemm::cpu_backend
