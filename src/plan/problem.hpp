#pragma once

#include <cstdint>
#include <span>

#include "kernels/bitmap_config.hpp"

namespace sievemm::plan {

/// A product with bitmap weights, and the GPU for it. Planning needs nothing else, so it runs without one.
struct Problem {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t tokens = 0;
  std::span<const std::uint64_t> tile_offsets;  ///< as in kernels::BitmapMatrix
  int multiprocessors = 0;
  double peak_bytes_per_us = 0;
};

/// How the work is shared among the blocks.
enum class Sharing : std::uint8_t {
  whole_tiles,
  split_k,   ///< each output tile in equal parts, a block for each
  stream_k,  ///< runs of equal cost, a worker for each, wherever tiles end
};

/// One way to run a Problem.
struct Choice {
  kernels::BitmapConfig config{};
  Sharing sharing = Sharing::whole_tiles;
  int parts = 1;  ///< for split_k
};

}  // namespace sievemm::plan
