// AVX2's vector operations. The tests also compile this file over SIMDe, with SIEVEMM_TARGET defined as nothing.
#pragma once

#ifndef SIEVEMM_TARGET
#include <immintrin.h>
#define SIEVEMM_TARGET [[gnu::target("avx2,fma,f16c,popcnt,bmi")]]
#endif

#include <array>
#include <cstdint>

#include "cpu/kernels/kernel_loops.hpp"
#include "cpu/kernels/x86_loads.hpp"

namespace sievemm::cpu_backend {
namespace {

/// For each mask of 8 lanes, the control of a shuffle that expands values: a set lane gets `take(n)` if it holds value
/// number n, and a clear lane gets `zero`.
template <class Lane>
constexpr auto expansion_table(Lane zero, auto take) {
  std::array<std::array<Lane, 8>, 256> table = {};
  for (unsigned mask = 0; mask < table.size(); ++mask) {
    for (unsigned lane = 0, taken = 0; lane < 8; ++lane) {
      table[mask][lane] = (mask >> lane & 1) != 0 ? static_cast<Lane>(take(taken++)) : zero;
    }
  }
  return table;
}

/// The `vpshufb` control for the two bytes of 16-bit value number n. A control byte of 0x80 gives zero.
constexpr unsigned byte_pair(unsigned n) { return (2 * n + 1) << 8 | 2 * n; }

alignas(64) constexpr auto kExpandF16 = expansion_table<std::uint16_t>(0x8080, byte_pair);
/// Putting a bf16 in the high half of its lane also widens it.
alignas(64) constexpr auto kExpandBF16 = expansion_table<std::uint32_t>(0x8080'8080, [](unsigned n) {
  return byte_pair(n) << 16 | 0x8080;
});
/// Each byte goes to the high half of a 16-bit lane.
alignas(64) constexpr auto kExpandBytes = expansion_table<std::uint16_t>(0x8080,
                                                                         [](unsigned n) { return n << 8 | 0x80; });
/// `vpermd` reads only the low three bits, so the same control tells `vpsignd` which lanes to keep.
alignas(64) constexpr auto kExpandF32 = expansion_table<std::uint32_t>(0, [](unsigned n) { return n + 8; });

struct Avx2 {
  using Vector = __m256;
  using Words [[gnu::vector_size(32)]] = std::uint32_t;
  static constexpr int kLanes = 8;
  static constexpr int kSumVectors = 12;  // with 3 tokens and a vector of weights, they fill the 16 registers
  static constexpr bool kFused = true;

  SIEVEMM_TARGET static Vector load(const float* from) { return _mm256_loadu_ps(from); }
  SIEVEMM_TARGET static void store(float* to, Vector value) { _mm256_storeu_ps(to, value); }
  SIEVEMM_TARGET static Vector broadcast(float value) { return _mm256_set1_ps(value); }
  SIEVEMM_TARGET static Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm256_fmadd_ps(a, b, sum); }
  SIEVEMM_TARGET static std::int64_t count(std::uint64_t mask) { return __builtin_popcountll(mask); }
  SIEVEMM_TARGET static Vector gather(const float* from, const std::uint16_t* places) {
    return gather_256(from, places);
  }

  /// One mask picks the code, and an exponent at which its lowest bit counts 1. That beats two shifts and a conversion.
  SIEVEMM_TARGET static Vector int4(Words words, int nibble) {
    constexpr unsigned kFractionBits = 23;
    const unsigned place = nibble % 4 * 4;
    const auto half = reinterpret_cast<__m256i>(nibble < 4 ? words : words >> 16);
    const auto under_ones = reinterpret_cast<Words>(_mm256_blend_epi16(half, _mm256_set1_epi16(-1), 0xaa));
    const Words biased = under_ones & ((127 + kFractionBits - place) << kFractionBits | 0xfU << place);
    return reinterpret_cast<Vector>(biased) - static_cast<float>((1 << (kFractionBits - place)) + 8);
  }

  SIEVEMM_TARGET static Vector look_up(const float* table, Words words) {
    const Vector magnitudes = _mm256_permutevar8x32_ps(load(table), reinterpret_cast<__m256i>(words));
    return reinterpret_cast<Vector>(reinterpret_cast<Words>(magnitudes) | (words << 28 & f32_bits::kSign));
  }

  SIEVEMM_TARGET static Vector expand(unsigned mask, const F16* values) {
    return _mm256_cvtph_ps(_mm_shuffle_epi8(load_128(values), load_128(&kExpandF16[mask])));
  }

  SIEVEMM_TARGET static Vector expand(unsigned mask, const BF16* values) {
    const __m256i both_halves = _mm256_broadcastsi128_si256(load_128(values));
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(both_halves, load_256(&kExpandBF16[mask])));
  }

  SIEVEMM_TARGET static Vector expand(unsigned mask, const float* values) {
    const __m256i control = load_256(&kExpandF32[mask]);
    // The compiler can't fold this load into `vpermd`, where it would cost Zen 3 a sixth of its speed.
    const __m256i packed = _mm256_lddqu_si256(reinterpret_cast<const __m256i*>(values));
    return _mm256_castsi256_ps(_mm256_sign_epi32(_mm256_permutevar8x32_epi32(packed, control), control));
  }

  SIEVEMM_TARGET static Vector expand(unsigned mask, const E4M3* values) {
    using namespace e4m3_as_f16;
    const __m128i high = expand_bytes(mask, values);
    const __m128i magnitude = keep(_mm_srli_epi16(high, 8 - kShift), kMagnitude);
    const __m128i carry = keep(_mm_add_epi16(magnitude, _mm_set1_epi16(kOne)), kCarry);
    const __m128i f16 = _mm_or_si128(_mm_or_si128(keep(high, kSign), magnitude), carry);
    return _mm256_mul_ps(_mm256_cvtph_ps(f16), broadcast(kScale));
  }

  SIEVEMM_TARGET static Vector expand(unsigned mask, const E5M2* values) {
    return _mm256_cvtph_ps(expand_bytes(mask, values));
  }

  SIEVEMM_TARGET static Vector expand(unsigned mask, const std::int8_t* values) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_srai_epi16(expand_bytes(mask, values), 8)));
  }

  SIEVEMM_TARGET static Vector widen(const float* values) { return load(values); }
  SIEVEMM_TARGET static Vector widen(const auto* values) { return expand(0xff, values); }

 private:
  SIEVEMM_TARGET static __m128i expand_bytes(unsigned mask, const void* values) {
    return _mm_shuffle_epi8(load_128(values), load_128(&kExpandBytes[mask]));
  }
  SIEVEMM_TARGET static __m128i keep(__m128i lanes, std::uint16_t bits) {
    return _mm_and_si128(lanes, _mm_set1_epi16(static_cast<std::int16_t>(bits)));
  }
};

}  // namespace
}  // namespace sievemm::cpu_backend
