#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "cpu/instruction_sets.hpp"

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx2.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/extract.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/mov.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/setzero.h>
#include <simde/x86/avx512/slli.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

// What SIMDe 0.7 lacks or gets wrong, as Intel's manual defines it.
namespace {

template <class Result, class Lane, class Source, class Convert>
Result map_lanes(const Source& source, unsigned mask, const Convert& convert) {
  std::array<Lane, 16> lanes = {};
  std::memcpy(lanes.data(), &source, sizeof lanes);
  std::array<decltype(convert(lanes, 0)), 16> converted = {};
  for (int lane = 0; lane < 16; ++lane) {
    if ((mask >> lane & 1) != 0) converted[lane] = convert(lanes, lane);
  }
  Result result;
  std::memcpy(&result, converted.data(), sizeof result);
  return result;
}

template <class Lane, class Vector>
Vector masked_expand(Vector others, unsigned mask, Vector source) {
  auto lanes = std::bit_cast<std::array<Lane, sizeof(Vector) / sizeof(Lane)>>(others);
  const auto values = std::bit_cast<decltype(lanes)>(source);
  for (unsigned lane = 0, taken = 0; lane < lanes.size(); ++lane) {
    if ((mask >> lane & 1) != 0) lanes[lane] = values[taken++];
  }
  return std::bit_cast<Vector>(lanes);
}

simde__m512 masked_widen_f16(unsigned mask, simde__m256i source) {
  return map_lanes<simde__m512, simde_float16>(
      source, mask, [](const auto& lanes, int lane) { return simde_float16_to_float32(lanes[lane]); });
}

simde__m512i masked_widen_u16(unsigned mask, simde__m256i source) {
  return map_lanes<simde__m512i, std::uint16_t>(source, mask,
                                                [](const auto& lanes, int lane) { return std::uint32_t{lanes[lane]}; });
}

simde__m512i masked_widen_s8(unsigned mask, simde__m128i source) {
  return map_lanes<simde__m512i, std::int8_t>(source, mask,
                                              [](const auto& lanes, int lane) { return std::int32_t{lanes[lane]}; });
}

simde__m512 masked_s32_to_f32(unsigned mask, simde__m512i source) {
  return map_lanes<simde__m512, std::int32_t>(
      source, mask, [](const auto& lanes, int lane) { return static_cast<float>(lanes[lane]); });
}

/// SIMDe's forgets to clear the lanes whose sign is 0.
simde__m256i apply_sign(simde__m256i values, simde__m256i signs) {
  const simde__m256i cleared = simde_mm256_cmpeq_epi32(signs, simde_mm256_setzero_si256());
  return simde_mm256_andnot_si256(cleared, simde_mm256_sign_epi32(values, signs));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the intrinsics' own names
#undef _mm256_sign_epi32
#undef _mm512_mask_expand_ps
#undef _mm512_mask_expand_epi16
#undef _mm256_mask_expand_epi8
#undef _mm512_maskz_cvtph_ps
#undef _mm512_maskz_cvtepu16_epi32
#undef _mm512_maskz_cvtepi8_epi32
#undef _mm512_maskz_cvtepi32_ps
#undef _mm512_maskz_slli_epi32
#define _mm256_sign_epi32 apply_sign
#define _mm512_mask_expand_ps masked_expand<float>
#define _mm512_mask_expand_epi16 masked_expand<std::uint16_t>
#define _mm256_mask_expand_epi8 masked_expand<std::uint8_t>
#define _mm512_maskz_cvtph_ps masked_widen_f16
#define _mm512_maskz_cvtepu16_epi32 masked_widen_u16
#define _mm512_maskz_cvtepi8_epi32 masked_widen_s8
#define _mm512_maskz_cvtepi32_ps masked_s32_to_f32
#define _mm512_maskz_slli_epi32(mask, a, count) simde_mm512_maskz_mov_epi32(mask, simde_mm512_slli_epi32(a, count))
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#define SIEVEMM_TARGET
#include "cpu/kernels/avx2.hpp"
#include "cpu/kernels/avx512_vbmi2.hpp"

namespace sievemm::cpu_backend {
namespace {

/// SIMDe's multiply-add rounds twice, unless the compiler fuses it as it does the portable kernel's.
MicroKernels with_portable_rounding(MicroKernels kernels) {
  kernels.fused = portable().kernels(DType::f32).fused;
  return kernels;
}

}  // namespace

MicroKernels emulated_avx2(DType dtype) { return with_portable_rounding(micro_kernels<Avx2>(dtype)); }
MicroKernels emulated_avx512(DType dtype) { return with_portable_rounding(micro_kernels<Avx512>(dtype)); }
MicroKernels emulated_avx512_vbmi2(DType dtype) { return with_whole_columns(emulated_avx512(dtype), dtype); }

}  // namespace sievemm::cpu_backend
