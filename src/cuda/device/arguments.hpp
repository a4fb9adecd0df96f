// What the host passes to the multiplying kernels.
#pragma once

#include "core/epilogue.hpp"
#include "cuda/device/quantization.hpp"
#include "cuda/device/scheduler/groups.hpp"

namespace sievemm::kernels {

/// The driver's description of a tensor to TMA.
struct alignas(128) TensorMap {
  u64 opaque[16];  // NOLINT(modernize-avoid-c-arrays): the device has no std::array
};

/// A matrix in boxes of some rows. No box reaches past the last row, because TMA is slower to fill a row
/// with zeros than to fetch it. What is left of a stage keeps its old bytes, and reaches only accumulators that are not
/// stored.
struct RowMaps {
  TensorMap whole;  ///< set if there are rows for one box
  TensorMap rest;   ///< set if rows follow the whole boxes: its box has just those
  u32 rows;

  /// Of the `count` rows from `first` on.
  constexpr u32 present(u32 first, u32 count) const {
    if (first >= rows) return 0;
    return rows - first < count ? rows - first : count;
  }
  constexpr const TensorMap& box_at(u32 first, u32 box_rows) const { return rows - first < box_rows ? rest : whole; }
};

/// A matrix of Y's shape. Strides count elements.
struct StridedMatrix {
  void* data;
  i64 token_stride;
  i64 row_stride;
  i64 matrix_skip;  ///< added for each matrix of a batch, if its tokens don't follow the last one's
  Type type;
};

/// Y, and what happens to a sum on the way to it.
struct Output {
  StridedMatrix y;
  StridedMatrix bias;  ///< null without one. It has a matrix of W where the others have a token
  StridedMatrix c;     ///< null if it is not to be read
  epilogue::Terms terms;
  u32 rows;
  u32 tokens;
  bool stores_pairs;         ///< every even row of Y and the next are one aligned store
  bool stores_token_pairs;   ///< likewise every even token and the next, in 16 bits
  bool stores_accumulators;  ///< Y gets s32 accumulators as they are
  bool outgrows_l2;          ///< Y can't stay there for its reader, and would only push X and W out
  bool has_later_terms;      ///< C, an activation, a gate, out_scale or a clamp
  bool is_plain;             ///< there is no term, and Y takes pairs of the usual_y_type()
};

/// The part of it that one matrix of W makes.
struct OutputPart {
  const Output& output;
  u32 matrix = 0;
  u32 end_token = output.tokens;
};

/// Scratch memory for tiles whose sums span CTAs. It may hold anything when a launch starts.
struct PartialSumMemory {
  u64* counters;  ///< one for each consumer warp of each tile past the whole ones
  void* sums;     ///< two output tiles of partial sums for each CTA: the ends of its run
};

/// See pipeline/prefetch_gate.cuh. A GPU has one for each SM, in a sector of its own, and all kernels share them.
struct alignas(32) GateWord {
  static constexpr u32 kCount = 256;

  u32 streaming;
};

/// What the lines of Y's tensor map are, if it has one: see epilogue/y_stage.cuh.
enum class Staging : u8 { none, tokens, rows };

/// What every layout's kernel takes.
struct ProductArguments {
  RowMaps x;
  TensorMap y;
  Staging staging;
  Output output;
  PartialSumMemory partial_sums;
  GateWord* gate_words;
  /// The grid's first blocks only keep their SMs taken, or the next launch would put two of its own on each.
  u32 idle_blocks;
  /// The address of a bare buffer, or 0. W's tiles count from there, and the launch ahead may still be writing them.
  u64 w_origin;
  Groups groups;  ///< only for a grouped Config
  Schedule schedule;
};

/// The values with which a 2:4 matrix starts: see layouts/two_of_four/tile.hpp.
struct KeptValues {
  u32 rows = 0;    ///< in whole strips
  u32 pieces = 0;  ///< of a row
  u64 bytes = 0;
};

/// A matrix as its layout's tile.hpp describes it, or a dense one.
struct alignas(16) TiledMatrix {
  const u8* tiles;     ///< along k, then down the rows; a bitmap ends with one empty tile
  const u64* offsets;  ///< in bytes: of each tile of a bitmap and of their end, or of each split tile's remainder
  u32 row_tiles;
  u32 column_tiles;
  i64 pitch = 0;  ///< of a dense matrix, whose rows start at `tiles` and are this multiple of 16 bytes apart
  u32 columns = 0;
  ScaleTable table = {};  ///< of a quantised matrix
  KeptValues kept = {};   ///< of a 2:4 one
};

static_assert(sizeof(ProductArguments) + sizeof(RowMaps) <= 4096);

}  // namespace sievemm::kernels
