// The gather layout: each nonzero with its column, 4 bytes in all.
//
// W is cut into bands of rows that cost about the same, and along k into chunks that fit shared memory. A tile is one
// chunk of one band; empty ones are left out. There each row's nonzeros are padded to whole segments of 16. All the
// segments, in row order, are then cut into 128 tracks of equal length, so no mask gives one warp more than another:
//
//   step →     0   1   2   3
//   track 0  [ a   a   a*  b* ]    A warp takes 8 tracks, and a step is one segment of each.
//   track 1  [ b   b   b   b* ]    At a * the track's sum is added to a slot: that of its row, or, if the row began in
//   track 2  [ b*  d   d*  e* ]    an earlier track, the track's own. Those carries join their rows after the tile.
//
// A block's steps follow each other in memory, tile after tile, and its warps take them in turn. Tracks count from the
// warp that has the tile's first step. Lane 4g + t of a step has four words:
//
//   0, 1   the values 2t, 2t + 1 and 2t + 8, 2t + 9 of track g's segment: mma's second operand
//   2      bits 0-10, 11-21: positions for multiplies 0 and 1     bits 22-31: the slot of track 2t, or 0 without a *
//   3      the same for multiplies 2 and 3                        the same for track 2t + 1
//
// The lane's values go into multiply (g / 2 + t) % 4. Lanes 0-7 and 16-23 have the positions of the even tracks, in
// ldmatrix's order. So each square of eight positions has two from each of four tracks, and the packer can nearly
// always find them in different banks of shared memory. With eight from one row, a third more passes would be needed.
#pragma once

#include "cuda/device/arguments.hpp"

namespace sievemm::kernels::gather {

constexpr u32 kWarps = 16;
constexpr u32 kThreads = kWarps * kWarpThreads;
constexpr u32 kWarpTracks = 8;
constexpr u32 kTracks = kWarps * kWarpTracks;
constexpr u32 kSegment = 16;
constexpr u32 kMultiplies = kWarpTracks / 2;  ///< in a step, for each plane

/// The one that takes word 0 or 1 of lane 4 * track + pair.
constexpr u32 multiply_of(u32 track, u32 pair) { return (track / 2 + pair) % kMultiplies; }

constexpr u32 kPositionBits = 11;
constexpr u32 kSlotShift = 2 * kPositionBits;
constexpr u32 kPositions = 1 << kPositionBits;  ///< the most columns in a chunk
constexpr u32 kThreadColumns = kPositions / kThreads;
/// Slots are the tracks' and then the rows'. Track 0 never has a carry, which frees its number to mean none.
constexpr u32 kSlots = 1 << (32 - kSlotShift);

/// A plane is a chunk of X for 8 tokens, transposed: 16 bytes at each position.
constexpr u32 kPlaneTokens = 8;
constexpr u32 kPositionBytes = kPlaneTokens * 2;
constexpr u32 kPlaneBytes = kPositions * kPositionBytes;
constexpr int kMaxPlanes = 2;
constexpr u32 kSlotBytes = kPlaneTokens * sizeof(float);  ///< for each plane
constexpr u32 kEpilogueRows = 16;                         ///< that a warp finishes at once

/// Trades places within each eight threads, so that columns which are a power of two apart use different banks.
constexpr u32 swizzled(u32 thread) { return thread ^ (thread >> 3 ^ thread >> 6) % 8; }

/// A thread brings neighbouring columns. They lie apart in a plane, so that a warp's stores share no bank.
constexpr u32 position_of(u32 column) { return column % kThreadColumns * kThreads + swizzled(column / kThreadColumns); }
constexpr u32 column_at(u32 position) { return swizzled(position % kThreads) * kThreadColumns + position / kThreads; }

constexpr u32 kLaneBytes = 16;
constexpr u32 kStageBytes = kThreads * kLaneBytes;  ///< a step for each warp

constexpr u32 accumulator_bytes(int planes, u32 band_rows) {
  const u32 slots = kTracks + (band_rows + kEpilogueRows - 1) / kEpilogueRows * kEpilogueRows;
  return planes * slots * kSlotBytes;
}

/// The most blocks that share a band's chunks. They are a cluster.
constexpr u32 kMaxParts = 8;

/// What a kernel is compiled for.
struct Block {
  int planes;
  bool shares_sm;  ///< it leaves half of a Hopper SM to another block, such as the next launch's

  /// Of the ring of steps: as many as fit half of an SM, or 99 KB before Hopper.
  constexpr u32 stages(bool is_hopper) const {
    if (planes == 1) return 6;
    if (!is_hopper) return 2;
    return shares_sm ? 3 : 6;
  }

  /// The planes, the ring, and the accumulators.
  constexpr int shared_bytes(bool is_hopper, u32 band_rows) const {
    return static_cast<int>(planes * kPlaneBytes + stages(is_hopper) * kStageBytes +
                            accumulator_bytes(planes, band_rows));
  }

  constexpr bool operator==(const Block&) const = default;
};

constexpr Block kNarrow{1, true};
constexpr Block kWide{kMaxPlanes, true};
constexpr Block kWideAndAlone{kMaxPlanes, false};

constexpr u32 max_band_rows(int shared_limit, bool is_hopper) {
  u32 rows = kSlots - kTracks;
  while (kWideAndAlone.shared_bytes(is_hopper, rows) > shared_limit) rows -= kEpilogueRows;
  return rows;
}

/// The accumulators of `tracks` tracks from this one on belong to `slot`. Only the first of such a run says so.
struct alignas(4) Carry {
  u16 slot;
  u16 tracks;
};

// NOLINTBEGIN(modernize-avoid-c-arrays): the device has no std::array
struct alignas(kLaneBytes) Step {
  u32 words[kWarpThreads][4];
};

struct Carries {
  Carry of_track[kTracks];
};
// NOLINTEND(modernize-avoid-c-arrays)

/// It starts where the tile before it in the block ends.
struct alignas(8) Tile {
  u32 end_step;
  u32 first_column;
};

/// One block's part of a band. The blocks of a cluster have the same rows and different tiles.
struct alignas(32) Share {
  u32 first_step;
  u32 end_step;
  u32 first_tile;
  u32 end_tile;
  Tile first;  ///< this copy saves a trip to memory
  u32 rows;
  u32 first_row;  ///< even
};

struct Arguments {
  const Share* shares;
  const Tile* tiles;
  const Step* steps;
  const Carries* carries;  ///< of each tile
  u32 parts;               ///< blocks for each band: a power of two
  u32 columns;
  u32 chunk_columns;
  u32 first_token;
  const u16* x;
  i64 x_token_stride;
  i64 x_column_stride;
  bool x_has_vectors;  ///< each thread's columns of a token are one aligned load
  Output output;
};

}  // namespace sievemm::kernels::gather
