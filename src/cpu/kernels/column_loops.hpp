// The micro-kernels with a panel's rows in their lanes. kernel_loops.hpp says what an `Isa` is.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cpu/kernels/micro_kernel.hpp"
#include "cpu/kernels/prefetch.hpp"

namespace sievemm::cpu_backend {
namespace {

/// Hands out a packed panel's vectors: those of one column, then those of the next.
template <class Isa, class Element>
class PackedColumns {
 public:
  explicit PackedColumns(PanelCursor start) : mask_(start.masks), values_(static_cast<const Element*>(start.values)) {}

  SIEVEMM_TARGET typename Isa::Vector next(std::ptrdiff_t part) {
    const unsigned mask = lane_mask(part);
    const auto weights = Isa::expand(mask, values_);
    values_ += Isa::count(mask);
    return weights;
  }

  void finish_column() {
    prefetch(++mask_, kMaskLookAhead);
    prefetch(values_, kLookAhead);
    if constexpr (sizeof(Element) * kPanelRows > kCacheLine) prefetch(values_, kLookAhead + kCacheLine);
  }

  PanelCursor cursor() const { return {mask_, values_}; }

 private:
  /// Loading just these bits saves the shifts, which compete with the rest of the loop for their ports.
  unsigned lane_mask(std::ptrdiff_t part) const {
    if constexpr (Isa::kLanes % 8 == 0 && std::endian::native == std::endian::little) {
      std::conditional_t<Isa::kLanes == 8, std::uint8_t, std::uint16_t> bits = 0;
      std::memcpy(&bits, reinterpret_cast<const char*>(mask_) + part * sizeof bits, sizeof bits);
      return bits;
    } else {
      return *mask_ >> (part * Isa::kLanes) & ((1U << Isa::kLanes) - 1);
    }
  }

  const ColumnMask* mask_;
  const Element* values_;
};

/// Also leaves each vector in a dense panel.
template <class Isa, class Element>
class ExpandedColumns {
 public:
  ExpandedColumns(PanelCursor start, float* dense) : packed_(start), dense_(dense) {}

  SIEVEMM_TARGET typename Isa::Vector next(std::ptrdiff_t part) {
    const auto weights = packed_.next(part);
    Isa::store(dense_ + part * Isa::kLanes, weights);
    return weights;
  }

  void finish_column() {
    packed_.finish_column();
    dense_ += kPanelRows;
  }

  PanelCursor cursor() const { return packed_.cursor(); }

 private:
  PackedColumns<Isa, Element> packed_;
  float* dense_;
};

template <class Isa>
class DenseColumns {
 public:
  DenseColumns(const float* start, const void* upcoming) : column_(start), upcoming_(upcoming) {}

  SIEVEMM_TARGET typename Isa::Vector next(std::ptrdiff_t part) const {
    return Isa::load(column_ + part * Isa::kLanes);
  }

  void finish_column() {
    column_ += kPanelRows;
    prefetch(upcoming_, requested_);
    requested_ += kCacheLine;
  }

 private:
  const float* column_;
  const void* upcoming_;
  std::size_t requested_ = 0;
};

// NOLINTBEGIN(*-avoid-c-arrays): a vector type loses its attributes as a template argument

/// The longer side of the tile is the outer loop, which leaves the fewest operands in registers at a time.
template <class Isa, int Tokens, class Columns>
[[gnu::always_inline]] SIEVEMM_TARGET inline void add_column(Columns& w, const float* x, typename Isa::Vector* sums) {
  constexpr int kParts = kPanelRows / Isa::kLanes;
  if constexpr (Tokens < kParts) {
    typename Isa::Vector inputs[Tokens];
#pragma GCC unroll 8
    for (int token = 0; token < Tokens; ++token) inputs[token] = Isa::broadcast(x[token]);
#pragma GCC unroll 8
    for (int part = 0; part < kParts; ++part) {
      const auto weights = w.next(part);
#pragma GCC unroll 8
      for (int token = 0; token < Tokens; ++token) {
        sums[token * kParts + part] = Isa::multiply_add(weights, inputs[token], sums[token * kParts + part]);
      }
    }
  } else {
    typename Isa::Vector weights[kParts];
#pragma GCC unroll 8
    for (int part = 0; part < kParts; ++part) weights[part] = w.next(part);
#pragma GCC unroll 32
    for (int i = 0; i < Tokens * kParts; ++i) {
      sums[i] = Isa::multiply_add(weights[i % kParts], Isa::broadcast(x[i / kParts]), sums[i]);
    }
  }
  w.finish_column();
}

/// Returns `w` as the columns leave it. Every inner loop is unrolled, so that the sums stay in registers.
template <class Isa, int Tokens, class Columns>
[[gnu::always_inline]] SIEVEMM_TARGET inline Columns accumulate(Columns w, std::int64_t columns, const float* x,
                                                                float* sums) {
  constexpr int kVectors = Tokens * kPanelRows / Isa::kLanes;
  typename Isa::Vector held[kVectors];
#pragma GCC unroll 32
  for (std::ptrdiff_t i = 0; i < kVectors; ++i) held[i] = Isa::load(sums + i * Isa::kLanes);
  for (const float* end = x + columns * Tokens; x != end; x += Tokens) add_column<Isa, Tokens>(w, x, held);
#pragma GCC unroll 32
  for (std::ptrdiff_t i = 0; i < kVectors; ++i) Isa::store(sums + i * Isa::kLanes, held[i]);
  return w;
}

template <class Isa, class Columns>
SIEVEMM_TARGET std::array<PanelCursor, 2> pair_kernel(std::array<PanelCursor, 2> w, std::int64_t columns,
                                                      const float* x, float* sums) {
  constexpr std::ptrdiff_t kParts = kPanelRows / Isa::kLanes;
  Columns first(w[0]);
  Columns second(w[1]);
  typename Isa::Vector held[2 * kParts];
#pragma GCC unroll 16
  for (std::ptrdiff_t i = 0; i < 2 * kParts; ++i) held[i] = Isa::load(sums + i * Isa::kLanes);
  for (const float* end = x + columns; x != end; ++x) {
    add_column<Isa, 1>(first, x, held);
    add_column<Isa, 1>(second, x, held + kParts);
  }
#pragma GCC unroll 16
  for (std::ptrdiff_t i = 0; i < 2 * kParts; ++i) Isa::store(sums + i * Isa::kLanes, held[i]);
  return {first.cursor(), second.cursor()};
}

// NOLINTEND(*-avoid-c-arrays)

template <class Isa, class Columns, int Tokens>
SIEVEMM_TARGET PanelCursor stream_kernel(PanelCursor w, std::int64_t columns, const float* x, float* sums) {
  return accumulate<Isa, Tokens>(Columns(w), columns, x, sums).cursor();
}

template <class Isa, int Tokens>
SIEVEMM_TARGET void dense_kernel(const float* w, std::int64_t columns, const float* x, float* sums,
                                 const void* upcoming) {
  accumulate<Isa, Tokens>(DenseColumns<Isa>(w, upcoming), columns, x, sums);
}

template <class Isa, class Element, int Tokens>
SIEVEMM_TARGET PanelCursor expand_kernel(PanelCursor w, std::int64_t columns, const float* x, float* sums,
                                         float* dense) {
  return accumulate<Isa, Tokens>(ExpandedColumns<Isa, Element>(w, dense), columns, x, sums).cursor();
}

}  // namespace
}  // namespace sievemm::cpu_backend
