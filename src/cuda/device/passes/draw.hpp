// The benchmark's random numbers. Each depends only on its place and a seed, so the CPU and a GPU draw the same.
#pragma once

#ifndef __CUDACC_RTC__
#include <string.h>  // NOLINT(modernize-deprecated-headers): NVRTC has memcpy in the global namespace only
#endif

namespace sievemm::kernels {

struct Draw {
  void* data;
  long long count;
  long long columns;
  int bits;           ///< 8, 16 or 32
  int fraction_bits;  ///< 0 for s8
  int exponent_bias;
  int group;  ///< 4 for 2:4, 2 for 1:2, and 0 for no pattern
  unsigned seed;
  unsigned long long zero_below;  ///< the chance that an element which the pattern keeps is zero, times 2^32
};

/// One step of SplitMix64.
inline unsigned long long scramble(unsigned long long state) {
  state *= 0x9e3779b97f4a7c15ULL;
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9ULL;
  state = (state ^ state >> 27) * 0x94d049bb133111ebULL;
  return state ^ state >> 31;
}

/// Each way to keep half of a group is as likely as any other.
inline bool pattern_keeps(const Draw& draw, long long index) {
  if (draw.group == 0) return true;
  const auto place = static_cast<unsigned>(index % draw.columns) & static_cast<unsigned>(draw.group - 1);
  const auto random = static_cast<unsigned>(scramble(~static_cast<unsigned long long>(index - place)));
  const unsigned kept = draw.group == 4 ? 0xca9653U >> 4 * (random % 6) : 1U << random % 2;
  return (kept >> place & 1) != 0;
}

/// The bits of a nonzero: an integer up to ±127, or a normal number in (-1, 1).
inline unsigned nonzero_from(const Draw& draw, unsigned random) {
  const unsigned sign = random >> 31;
  const unsigned share = random & 0xffffff;
  if (draw.fraction_bits == 0) {
    const unsigned magnitude = 1 + (share * 127 >> 24);
    return sign != 0 ? 0 - magnitude : magnitude;
  }
  const float magnitude = static_cast<float>(share) * 0x1p-24F;
  int bits = 0;
  memcpy(&bits, &magnitude, sizeof bits);
  const int cut = (bits >> (23 - draw.fraction_bits)) - ((127 - draw.exponent_bias) << draw.fraction_bits);
  const int smallest_normal = 1 << draw.fraction_bits;
  return sign << (draw.bits - 1) | static_cast<unsigned>(cut < smallest_normal ? smallest_normal : cut);
}

inline void draw_element(const Draw& draw, long long index) {
  const unsigned long long random = scramble((static_cast<unsigned long long>(draw.seed) << 56) + index + 1);
  const bool kept = random >> 32 >= draw.zero_below && pattern_keeps(draw, index);
  const unsigned bits = kept ? nonzero_from(draw, static_cast<unsigned>(random)) : 0;
  if (draw.bits == 8) static_cast<unsigned char*>(draw.data)[index] = static_cast<unsigned char>(bits);
  if (draw.bits == 16) static_cast<unsigned short*>(draw.data)[index] = static_cast<unsigned short>(bits);
  if (draw.bits == 32) static_cast<unsigned*>(draw.data)[index] = bits;
}

}  // namespace sievemm::kernels
