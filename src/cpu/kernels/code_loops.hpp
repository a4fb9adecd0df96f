// The micro-kernels for quantised weights: one loop over a converter, which turns a step's codes into numbers.
// kernel_loops.hpp says what an `Isa` is.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "core/fail.hpp"
#include "cpu/elements.hpp"
#include "cpu/kernels/micro_kernel.hpp"
#include "cpu/kernels/prefetch.hpp"

namespace sievemm::cpu_backend {
namespace {

alignas(64) constexpr std::array<float, 16> kE2m1Values = {0,    0.5,  1,  1.5,  2,  3,  4,  6,
                                                           -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};

template <class Isa, bool kIsInteger>
struct Nibbles {
  static constexpr int kStepBytes = kCodeRows * kStepColumns / 2;

  SIEVEMM_TARGET static typename Isa::Vector convert(const char* step, std::ptrdiff_t row, int column) {
    typename Isa::Words words;
    std::memcpy(&words, step + row * 4, sizeof words);
    return kIsInteger ? Isa::int4(words, column) : Isa::look_up(kE2m1Values.data(), words >> 4 * column);
  }
};

template <class Isa, class Byte>
struct Bytes {
  static constexpr int kStepBytes = kCodeRows * kStepColumns;

  SIEVEMM_TARGET static typename Isa::Vector convert(const char* step, std::ptrdiff_t row, std::ptrdiff_t column) {
    return Isa::widen(reinterpret_cast<const Byte*>(step) + column * kCodeRows + row);
  }
};

// NOLINTBEGIN(*-avoid-c-arrays): a vector type loses its attributes as a template argument

/// Four vectors of rows at a time, whose chains of multiply-adds overlap.
constexpr int kCodeVectors = 4;

template <class Isa, class Converter, bool kHasZeroPoints>
class ScaledRows {
 public:
  static constexpr int kRows = kCodeVectors * Isa::kLanes;

  SIEVEMM_TARGET ScaledRows(const CodeRun& w, std::ptrdiff_t top)
      : step_(static_cast<const char*>(w.codes)), top_(top) {
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < kCodeVectors; ++i) {
      scales_[i] = Isa::load(w.scales + top + i * Isa::kLanes);
      if constexpr (kHasZeroPoints) zero_points_[i] = Isa::load(w.zero_points + top + i * Isa::kLanes);
    }
  }

  SIEVEMM_TARGET typename Isa::Vector weights(std::ptrdiff_t vector, int column) const {
    auto codes = Converter::convert(step_, top_ + vector * Isa::kLanes, column);
    if constexpr (kHasZeroPoints) codes -= zero_points_[vector];
    return codes * scales_[vector];
  }

  /// Each pass over a run prefetches its share of the lines.
  void finish_step() {
    constexpr std::size_t kShare = Converter::kStepBytes * kRows / kCodeRows;
#pragma GCC unroll 8
    for (std::size_t line = 0; line < kShare; line += kCacheLine)
      prefetch(step_, kLookAhead + top_ / kRows * kShare + line);
    step_ += Converter::kStepBytes;
  }

 private:
  const char* step_;
  std::ptrdiff_t top_;
  typename Isa::Vector scales_[kCodeVectors] = {};
  typename Isa::Vector zero_points_[kCodeVectors] = {};
};

template <class Isa, class Rows>
SIEVEMM_TARGET void stream_codes(const CodeRun& w, const float* x, float* sums) {
  for (std::ptrdiff_t top = 0; top < kCodeRows; top += Rows::kRows) {
    Rows rows(w, top);
    typename Isa::Vector held[kCodeVectors];
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < kCodeVectors; ++i) held[i] = Isa::load(sums + top + i * Isa::kLanes);
    for (const float *input = x, *end = x + w.steps * kStepColumns; input != end; input += kStepColumns) {
#pragma GCC unroll 32
      for (int i = 0; i < kStepColumns * kCodeVectors; ++i) {
        const int column = i / kCodeVectors;
        const int vector = i % kCodeVectors;
        held[vector] = Isa::multiply_add(rows.weights(vector, column), Isa::broadcast(input[column]), held[vector]);
      }
      rows.finish_step();
    }
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < kCodeVectors; ++i) Isa::store(sums + top + i * Isa::kLanes, held[i]);
  }
}

template <class Isa, class Rows>
SIEVEMM_TARGET void expand_codes(const CodeRun& w, float* dense, std::int64_t pitch) {
  for (std::ptrdiff_t top = 0; top < kCodeRows; top += Rows::kRows) {
    Rows rows(w, top);
    for (std::int64_t step = 0; step < w.steps; ++step) {
#pragma GCC unroll 32
      for (int i = 0; i < kStepColumns * kCodeVectors; ++i) {
        const int column = i / kCodeVectors;
        const std::ptrdiff_t vector = i % kCodeVectors;
        const std::size_t row = top + vector * Isa::kLanes;
        Isa::store(dense + row / kPanelRows * pitch + (step * kStepColumns + column) * kPanelRows + row % kPanelRows,
                   rows.weights(vector, column));
      }
      rows.finish_step();
    }
  }
}

// NOLINTEND(*-avoid-c-arrays)

template <class Isa, class Element>
SIEVEMM_TARGET void widen_kernel(const void* values, float* out) {
  for (std::ptrdiff_t i = 0; i < kCodeRows; i += Isa::kLanes)
    Isa::store(out + i, Isa::widen(static_cast<const Element*>(values) + i));
}

template <class Isa, class Converter, bool kHasZeroPoints = false>
constexpr CodeKernels kCodeKernels = {stream_codes<Isa, ScaledRows<Isa, Converter, kHasZeroPoints>>,
                                      expand_codes<Isa, ScaledRows<Isa, Converter, kHasZeroPoints>>};

template <class Isa>
CodeKernels code_kernels(WeightFormat format, bool has_zero_points) {
  using Int4 = Nibbles<Isa, true>;
  using Int8 = Bytes<Isa, std::int8_t>;
  switch (format) {
    case WeightFormat::int4: return has_zero_points ? kCodeKernels<Isa, Int4, true> : kCodeKernels<Isa, Int4>;
    case WeightFormat::int8: return has_zero_points ? kCodeKernels<Isa, Int8, true> : kCodeKernels<Isa, Int8>;
    case WeightFormat::e4m3: return kCodeKernels<Isa, Bytes<Isa, E4M3>>;
    case WeightFormat::mxfp4:
    case WeightFormat::nvfp4: return kCodeKernels<Isa, Nibbles<Isa, false>>;
  }
  refuse("{} is not a WeightFormat. Use one of its names.", static_cast<int>(format));
}

}  // namespace
}  // namespace sievemm::cpu_backend
