// AVX-512's vector operations. The tests also compile this file over SIMDe, with SIEVEMM_TARGET defined as nothing.
#pragma once

#ifndef SIEVEMM_TARGET
#include <immintrin.h>
#define SIEVEMM_TARGET [[gnu::target("avx512f,popcnt,bmi")]]
#endif

#include <array>
#include <cstdint>

#include "cpu/kernels/kernel_loops.hpp"
#include "cpu/kernels/x86_loads.hpp"

namespace sievemm::cpu_backend {
namespace {

struct Avx512 {
  using Vector = __m512;
  using Words [[gnu::vector_size(64)]] = std::uint32_t;
  static constexpr int kLanes = 16;
  static constexpr int kSumVectors = 24;
  static constexpr bool kFused = true;

  SIEVEMM_TARGET static Vector load(const float* from) { return _mm512_loadu_ps(from); }
  SIEVEMM_TARGET static void store(float* to, Vector value) { _mm512_storeu_ps(to, value); }
  SIEVEMM_TARGET static Vector broadcast(float value) { return _mm512_set1_ps(value); }
  SIEVEMM_TARGET static Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm512_fmadd_ps(a, b, sum); }
  SIEVEMM_TARGET static std::int64_t count(std::uint64_t mask) { return __builtin_popcountll(mask); }

  SIEVEMM_TARGET static Vector gather(const float* from, const std::uint16_t* places) {
    return __builtin_shufflevector(gather_256(from, places), gather_256(from, places + 8), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9,
                                   10, 11, 12, 13, 14, 15);
  }

  SIEVEMM_TARGET static Vector look_up(const float* table, Words words) {
    return _mm512_maskz_permutexvar_ps(kAll, reinterpret_cast<__m512i>(words), load(table));
  }

  SIEVEMM_TARGET static Vector int4(Words words, int nibble) {
    static constexpr std::array<float, 16> kValues = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
    return look_up(kValues.data(), words >> 4 * nibble);
  }

  /// Widens first, since expanding narrow lanes needs VBMI2.
  SIEVEMM_TARGET static Vector expand(unsigned mask, const auto* values) {
    return _mm512_mask_expand_ps(opaque_zeros(), static_cast<std::uint16_t>(mask), widen(values));
  }

  /// Keeps the compiler from choosing an expansion's zeroing form, which on Zen 4 and 5 waits for its destination.
  SIEVEMM_TARGET static Vector opaque_zeros() {
    Vector zeros = _mm512_setzero_ps();
#ifndef SIMDE_VERSION
    asm("" : "+v"(zeros));
#endif
    return zeros;
  }

  template <class Element>
  SIEVEMM_TARGET static Vector widen(const Element* values) {
    if constexpr (sizeof(Element) == 1) {
      return widen(load_128(values), Element{});
    } else if constexpr (sizeof(Element) == 2) {
      return widen(load_256(values), Element{});
    } else {
      return load(values);
    }
  }

  SIEVEMM_TARGET static Vector widen(__m256i bits, F16) { return _mm512_maskz_cvtph_ps(kAll, bits); }
  SIEVEMM_TARGET static Vector widen(__m256i bits, BF16) {
    return _mm512_castsi512_ps(_mm512_maskz_slli_epi32(kAll, _mm512_maskz_cvtepu16_epi32(kAll, bits), 16));
  }
  SIEVEMM_TARGET static Vector widen(__m128i bits, E4M3) {
    using namespace e4m3_as_f16;
    const __m256i shifted = _mm256_slli_epi16(_mm256_cvtepi8_epi16(bits), kShift);
    const __m256i carry = keep(_mm256_add_epi16(keep(shifted, kMagnitude), _mm256_set1_epi16(kOne)), kCarry);
    return _mm512_mul_ps(widen(_mm256_or_si256(keep(shifted, kSign | kMagnitude), carry), F16{}), broadcast(kScale));
  }
  SIEVEMM_TARGET static Vector widen(__m128i bits, E5M2) {
    return widen(_mm256_slli_epi16(_mm256_cvtepi8_epi16(bits), 8), F16{});
  }
  SIEVEMM_TARGET static Vector widen(__m128i bits, std::int8_t) {
    return _mm512_maskz_cvtepi32_ps(kAll, _mm512_maskz_cvtepi8_epi32(kAll, bits));
  }

 private:
  // The unmasked forms of these intrinsics compile to the same instructions, but g++ 12 warns inside them.
  static constexpr std::uint16_t kAll = 0xffff;

  SIEVEMM_TARGET static __m256i keep(__m256i lanes, std::uint16_t bits) {
    return _mm256_and_si256(lanes, _mm256_set1_epi16(static_cast<std::int16_t>(bits)));
  }
};

}  // namespace
}  // namespace sievemm::cpu_backend
