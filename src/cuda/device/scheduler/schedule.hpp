// Who multiplies what. Y is cut into output tiles, and each tile's sum along k into k-tiles. A CTA first takes whole
// tiles in turn with the others, then one run of k-tiles. A multicast cluster counts as one CTA here.
//
//   tiles     | 0 | 1 | 2 | 3 | 4 | 5 |     6     |     7     |
//   CTAs      | 0 | 1 | 2 | 0 | 1 | 2 |   0   |   1   |   2   |
//              whole tiles             runs, between cuts
//
// No runs gives whole row groups; equal parts of every tile give split-K; cuts at equal cost give stream-K.
#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels {

/// A place in the work: just before this k-tile of this tile.
struct Cut {
  u32 tile;
  u32 k_tile;

  friend constexpr bool operator<(Cut a, Cut b) { return a.tile != b.tile ? a.tile < b.tile : a.k_tile < b.k_tile; }
};

/// K-tiles [first_k_tile, end_k_tile) of one output tile.
struct Segment {
  u32 tile;
  u32 first_k_tile;
  u32 end_k_tile;

  constexpr u32 k_tiles() const { return end_k_tile - first_k_tile; }
};

struct TileCoord {
  u32 row_block;
  u32 token_block;
};

/// Where an output tile lies.
struct Place {
  u32 matrix;
  u32 row_block;
  u32 first_token;
  u32 end_token;  ///< of the tile in a grouped product, and else of all Y
};

/// Tiles run across this many token blocks, then down, so that one wave finds most of its X and W in L2.
constexpr u32 kRasterWidth = 8;

constexpr TileCoord raster(u32 tile, u32 row_blocks, u32 token_blocks) {
  if (token_blocks == 1) return {tile, 0};
  const u32 first = tile / (kRasterWidth * row_blocks) * kRasterWidth;
  const u32 width = token_blocks - first < kRasterWidth ? token_blocks - first : kRasterWidth;
  const u32 within = tile - first * row_blocks;
  return {within / width, first + within % width};
}

/// More parts would cost more to add up than they save.
constexpr u32 kMaxRunsInATile = 8;

/// What follows from a schedule's cut(cta) and k_tiles. Only the last CTAs may have empty runs.
template <class Derived>
struct Runs {  // NOLINT(bugprone-crtp-constructor-accessibility): schedules are aggregates
  /// The first CTA, and the one past the last, whose runs cross a tile that `cta`'s run crosses.
  constexpr u32 first_sharer(u32 tile, u32 cta) const {
    while (Cut{tile, 0} < self().cut(cta)) --cta;
    return cta;
  }

  constexpr u32 end_sharer(u32 tile, u32 cta) const {
    while (self().cut(cta).tile <= tile) ++cta;
    return cta;
  }

  /// The part of `cta`'s run that lies in `tile`.
  constexpr Segment segment_of(u32 cta, u32 tile) const {
    const Cut begin = self().cut(cta);
    const Cut end = self().cut(cta + 1);
    return {tile, tile == begin.tile ? begin.k_tile : 0, tile == end.tile ? end.k_tile : self().k_tiles};
  }

 private:
  constexpr const Derived& self() const { return static_cast<const Derived&>(*this); }
};

struct Schedule : Runs<Schedule> {
  /// One for each SM of the largest Blackwell. Each takes 8 bytes of the 4 KB that a kernel's arguments may have.
  static constexpr u32 kMaxCutCtas = 192;

  u32 row_blocks;
  u32 token_blocks;
  u32 k_tiles;  ///< in each tile; at least 1
  u32 ctas;
  u32 whole_tiles;
  u32 parts;  ///< if not 0, the runs are this many equal parts of each tile, and `cuts` is not used
  /// CTA i's run goes from cuts[i] to cuts[i + 1].
  Cut cuts[kMaxCutCtas + 1];  // NOLINT(modernize-avoid-c-arrays): the device has no std::array

  constexpr u32 tiles() const { return row_blocks * token_blocks; }
  constexpr Cut cut(u32 cta) const { return parts != 0 ? Cut{cta / parts, cta % parts * k_tiles / parts} : cuts[cta]; }
  constexpr TileCoord coord(u32 tile) const { return raster(tile, row_blocks, token_blocks); }

  /// In a plain product.
  constexpr Place place_of(u32 tile, u32 block_tokens, u32 tokens) const {
    return {0, coord(tile).row_block, coord(tile).token_block * block_tokens, tokens};
  }
};

/// One CTA's segments, in the order that it multiplies them.
template <class AnySchedule>
class SegmentWalk {
 public:
  constexpr SegmentWalk(const AnySchedule& schedule, u32 cta)
      : schedule_(schedule), cta_(cta), tile_(cta < schedule.whole_tiles ? cta : run_start()) {}

  constexpr bool next(Segment& segment) {
    if (tile_ < schedule_.whole_tiles) {
      segment = {tile_, 0, schedule_.k_tiles};
      tile_ += schedule_.ctas;
      if (tile_ >= schedule_.whole_tiles) tile_ = run_start();
      return true;
    }
    if (tile_ > schedule_.cut(cta_ + 1).tile) return false;
    segment = schedule_.segment_of(cta_, tile_++);
    return segment.first_k_tile < segment.end_k_tile;
  }

 private:
  constexpr u32 run_start() const { return schedule_.cut(cta_).tile; }

  const AnySchedule& schedule_;
  u32 cta_;
  u32 tile_;
};

}  // namespace sievemm::kernels
