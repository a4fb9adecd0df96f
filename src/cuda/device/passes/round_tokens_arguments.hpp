#pragma once

#include "cuda/device/types.hpp"

namespace sievemm::kernels {

struct RoundTokensArguments {
  static constexpr int kThreads = 512;
  static constexpr int kPacket = 8;  ///< elements that a thread takes at a time

  const void* x;  ///< [tokens][columns], without gaps
  u8* rounded;    ///< the same, or null if only the scales are wanted
  float* scales;  ///< of each token
  /// If there are any, the largest of these is every token's scale. A NaN among them does not count.
  const float* shared_scales;
  u32 shared_count;
  u32 tokens;
  u32 columns;
  u32 slices;       ///< blocks that share out a token
  bool is_aligned;  ///< every packet is whole, and starts at a multiple of its size
};

}  // namespace sievemm::kernels
