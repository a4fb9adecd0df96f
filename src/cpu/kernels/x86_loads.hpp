// The loads that AVX2 and AVX-512 share. The including file brings the intrinsics and SIEVEMM_TARGET.
#pragma once

#include <cstdint>
#include <cstring>

namespace sievemm::cpu_backend {
namespace {

SIEVEMM_TARGET inline __m128i load_128(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }

SIEVEMM_TARGET inline __m256i load_256(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

/// Broadcasts and blends, since `vgatherdps` is slow on AMD's processors, and on Intel's with the fix for Downfall.
SIEVEMM_TARGET inline __m256 gather_256(const float* from, const std::uint16_t* places) {
  constexpr int kOddLanes = 0xaa;
  constexpr int kOddPairs = 0xcc;
  constexpr int kHighHalf = 0xf0;
  __m256 pairs[4];  // NOLINT(*-avoid-c-arrays): a vector type loses its attributes as a template argument
#pragma GCC unroll 4
  for (__m256& pair : pairs) {
    std::uint32_t both = 0;
    std::memcpy(&both, places, sizeof both);
    pair = _mm256_blend_ps(_mm256_broadcast_ss(from + (both & 0xffff)), _mm256_broadcast_ss(from + (both >> 16)),
                           kOddLanes);
    places += 2;
  }
  return _mm256_blend_ps(_mm256_blend_ps(pairs[0], pairs[1], kOddPairs), _mm256_blend_ps(pairs[2], pairs[3], kOddPairs),
                         kHighHalf);
}

}  // namespace
}  // namespace sievemm::cpu_backend
