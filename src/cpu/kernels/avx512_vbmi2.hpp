// From Ice Lake and Zen 4 on, one instruction expands a whole column of narrow weights. That matters only where few
// tokens share the expansion, so these kernels replace just the ones that stream.
#pragma once

#ifndef SIEVEMM_TARGET
#include <immintrin.h>
#define SIEVEMM_TARGET [[gnu::target("avx512f,avx512bw,avx512vl,avx512vbmi2,popcnt,bmi")]]
#endif

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "cpu/kernels/avx512.hpp"

namespace sievemm::cpu_backend {
namespace {

/// Serves as PackedColumns does.
template <class Element>
class WholeColumns {
 public:
  explicit WholeColumns(PanelCursor start) : mask_(start.masks), values_(static_cast<const Element*>(start.values)) {}

  /// The compiler shares the expansion between the two parts.
  SIEVEMM_TARGET __m512 next(std::ptrdiff_t part) const {
    const __m512i zeros = _mm512_castps_si512(Avx512::opaque_zeros());
    if constexpr (sizeof(Element) == 1) {
      const __m256i column = _mm256_mask_expand_epi8(half<0>(zeros), *mask_, load_256(values_));
      return Avx512::widen(part == 0 ? _mm256_castsi256_si128(column) : _mm256_extracti128_si256(column, 1), Element{});
    } else {
      const __m512i column = _mm512_mask_expand_epi16(zeros, *mask_, _mm512_loadu_si512(values_));
      if constexpr (std::is_same_v<Element, BF16>) {
        const __m512i rows = _mm512_loadu_si512(&kEachRowTwice[part * kPanelRows]);
        return _mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(kHighHalves, rows, column));
      } else {
        return Avx512::widen(part == 0 ? half<0>(column) : half<1>(column), Element{});
      }
    }
  }

  SIEVEMM_TARGET void finish_column() {
    values_ += Avx512::count(*mask_++);
    prefetch(values_, kLookAhead);
    prefetch(mask_, kMaskLookAhead);
  }

  PanelCursor cursor() const { return {mask_, values_}; }

 private:
  static constexpr std::uint32_t kHighHalves = 0xaaaa'aaaa;
  alignas(64) static constexpr auto kEachRowTwice = [] {
    std::array<std::uint16_t, std::size_t{2} * kPanelRows> rows = {};
    for (unsigned i = 0; i < rows.size(); ++i) rows[i] = i / 2;
    return rows;
  }();

  template <int kWhich>
  SIEVEMM_TARGET static __m256i half(__m512i whole) {
    return _mm512_maskz_extracti64x4_epi64(0xff, whole, kWhich);
  }

  const ColumnMask* mask_;
  const Element* values_;
};

template <class Element, int... Token>
void stream_whole_columns(MicroKernels& kernels, std::integer_sequence<int, Token...> /*tokens - 1*/) {
  kernels.stream = {stream_kernel<Avx512, WholeColumns<Element>, Token + 1>...};
  kernels.pair = pair_kernel<Avx512, WholeColumns<Element>>;
}

inline MicroKernels with_whole_columns(MicroKernels kernels, DType dtype) {
  with_element_type(dtype, [&]<class Element>(Element) {
    if constexpr (sizeof(Element) < sizeof(float)) {
      stream_whole_columns<Element>(kernels, std::make_integer_sequence<int, kMaxTileTokens>{});
    }
  });
  return kernels;
}

}  // namespace
}  // namespace sievemm::cpu_backend
