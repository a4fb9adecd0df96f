// The benchmark's random numbers. Each depends only on its place and a seed, so the CPU and a GPU draw the same.
#pragma once

#include "verify/number.hpp"

namespace sievemm::bench {

struct Draw {
  void* data;
  long long count;
  verifier::Format format;
  unsigned seed;
  unsigned long long zero_below;  ///< the sparsity, times 2^32
};

/// One step of SplitMix64.
inline unsigned long long scramble(unsigned long long state) {
  state *= 0x9e3779b97f4a7c15ULL;
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9ULL;
  state = (state ^ state >> 27) * 0x94d049bb133111ebULL;
  return state ^ state >> 31;
}

/// Sets one element to zero, or to a value in (-1, 1) that is a normal number in every format.
inline void draw_element(const Draw& draw, long long index) {
  const unsigned long long random = scramble((static_cast<unsigned long long>(draw.seed) << 56) + index + 1);
  const float magnitude = fmaxf(static_cast<float>(random & 0xffffff) * 0x1p-24F, 0x1p-14F);
  const unsigned sign = static_cast<unsigned>(random) & 0x80000000U;
  unsigned bits = 0;
  memcpy(&bits, &magnitude, sizeof bits);
  const unsigned f16_bits = sign >> 16 | ((bits >> 13) - ((127 - 15) << 10));
  const unsigned keep = random >> 32 < draw.zero_below ? 0 : ~0U;
  if (draw.format == verifier::Format::f32) {
    static_cast<unsigned*>(draw.data)[index] = (sign | bits) & keep;
  } else {
    const unsigned narrow = draw.format == verifier::Format::f16 ? f16_bits : (sign | bits) >> 16;
    static_cast<unsigned short*>(draw.data)[index] = static_cast<unsigned short>(narrow & keep);
  }
}

}  // namespace sievemm::bench
