// The GPU's hybrid layout, for 16-bit weights so sparse that they are nearly 2:4 by chance. A tile is 64 rows by 256
// columns. Each group of four keeps two of its weights for the sparse tensor cores, and that half is a bitmap's tile of
// 128 columns. The other nonzeros are strays.
//
//   | a Strip for each warp | the kept half, as in bitmap/tile.hpp | the strays' Steps | 2:4 metadata |
//
//   dense    0 a 0 0 | b c 0 d | 0 0 0 0
//   kept       0 a   |   c d   |   0 0
//   strays           | b       |
//
// A step is one sparse mma for eight strays of a warp's 16 rows. The warp loads the strays' columns of X, each beside a
// zero, and a row's metadata picks a column if the stray is its own, or else the zero:
//
//   X             x0 0 x1 0 | x2 0 x3 0 | ...
//   owns 0 and 3   ^      ^ |    ^  ^   |
//
// So no row meets a column of another's, where an Inf would turn into NaN. A load brings four columns, one for each
// lane of a quad, and a step has two loads. Lane i's column is in word i of its 16 bytes, so a load has no bank
// conflict. The packer can see to that, since a group that is too full has a nonzero in both of its words.
#pragma once

#include "cuda/layouts/bitmap/tile.hpp"

namespace sievemm::kernels::hybrid {

constexpr int kTileColumns = 256;
constexpr int kGroupColumns = 4;
constexpr int kQuadLanes = 4;  // a quad is the threads that share two rows
constexpr int kQuads = kWarpThreads / kQuadLanes;
constexpr u32 kSectorBytes = 32;
constexpr bitmap::Format kKept{2, bitmap::kCells / 2, kSectorBytes};

/// Where a warp finds its part of the tile.
struct alignas(8) Strip {
  u16 first_step;  ///< in bytes from the tile's start
  u16 loads;
  u32 kept_bytes;
};

struct Step {
  static constexpr int kStrays = 2 * kQuadLanes;

  // NOLINTBEGIN(modernize-avoid-c-arrays): the device has no std::array
  u16 values[kStrays];
  u16 owners[kQuads];         ///< bit 2s if stray s is in the quad's first row, and 2s + 1 if in its second
  u8 columns[kQuadLanes][2];  ///< of the strays 4i + lane, at [lane][i], XOR twice the lane
  // NOLINTEND(modernize-avoid-c-arrays)
};

constexpr u32 kKeptOffset = kWarpgroupWarps * sizeof(Strip);
constexpr u32 kMetadataBytes = kTileColumns / 64 * kWarpgroupThreads * bitmap::kWordBytes;

constexpr u32 steps_for(u32 loads) { return (loads + 1) / 2; }

constexpr u32 tile_bytes(u32 kept_nonzeros, u32 steps) {
  const u32 step_bytes = (steps * u32{sizeof(Step)} + kSectorBytes - 1) / kSectorBytes * kSectorBytes;
  return kKeptOffset + kKept.tile_bytes(kept_nonzeros) + step_bytes + kMetadataBytes;
}

constexpr int kTileWeights = bitmap::kTileRows * kTileColumns;
constexpr u32 kFullTileBytes = tile_bytes(kTileWeights / 2, kTileWeights / 2 / Step::kStrays);

/// From the start of the metadata: a thread's word for two fragments. It has 16 of their 64 columns, for both its rows.
constexpr u32 metadata_offset(int thread, int fragment) {
  return (fragment / 2 * kWarpgroupThreads + thread) * bitmap::kWordBytes;
}

}  // namespace sievemm::kernels::hybrid
