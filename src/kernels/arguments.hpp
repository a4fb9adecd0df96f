// What the host passes to the multiplying kernels.
#pragma once

#include "kernels/integers.hpp"
#include "kernels/schedule.hpp"

namespace sievemm::kernels {

/// The driver's description of a tensor to the copy engine.
struct alignas(128) TensorMap {
  u64 opaque[16];  // NOLINT(modernize-avoid-c-arrays): the device has no std::array
};

/// Y and what is added on the way to it. Strides count elements.
struct Output {
  void* y;
  i64 token_stride;
  i64 row_stride;
  const void* bias;  ///< null without one
  i64 bias_stride;
  u32 rows;
  u32 tokens;
  bool y_is_f32;  ///< else it has the operands' type
  bool bias_is_f32;
  bool stores_pairs;  ///< every even row and the next are one aligned store
};

/// Scratch memory for tiles whose sums span workers. It may hold anything when a launch starts.
struct PartialSumMemory {
  u64* counters;  ///< one for each multiplying warp of each tile past the whole ones
  void* sums;     ///< two output tiles of f32 for each worker: the ends of its run
};

/// See blocks/baton.cuh. A GPU has one for each SM, in a sector of its own, and all kernels share them.
struct alignas(32) BatonWord {
  static constexpr u32 kCount = 256;

  u32 streaming;
};

/// What every layout's kernel takes.
struct ProductArguments {
  TensorMap x;
  Output output;
  PartialSumMemory partial_sums;
  BatonWord* batons;
  /// The grid's first blocks only keep their SMs taken, or the next launch would put two of its own on each.
  u32 idle_blocks;
  Schedule schedule;
};

/// A matrix in the layout of bitmap_tile.hpp.
struct BitmapMatrix {
  const u8* tiles;     ///< along k, then down the rows; last comes one empty tile
  const u64* offsets;  ///< of each tile and of their end, in bytes
  u32 row_tiles;
  u32 column_tiles;
};

}  // namespace sievemm::kernels
