// How the sm90 split kernel finds the remainders. A window is as many k-tiles as a warp has lanes for, with a lane for
// each of their tiles. So one load and one vote show all of a window's remainders. With 2 rows by 2 atoms in a k-tile:
//
//   lane    0 1 2 3 | 4 5 6 7 | ...
//   row     0 0 1 1 | 0 0 1 1 |
//   atom    0 1 0 1 | 2 3 2 3 |
#pragma once

#include "cuda/layouts/split/tile.hpp"

namespace sievemm::kernels::split {

/// The tiles that a block takes in a k-tile: at most one for each lane. A window is a Segment of up to
/// window_k_tiles().
struct KTileShape {
  u32 rows;
  u32 atoms;

  constexpr u32 count() const { return rows * atoms; }
  constexpr u32 window_k_tiles() const { return kWarpThreads / count(); }
  constexpr u32 first_lane(Segment window, u32 k_tile) const { return (k_tile - window.first_k_tile) * count(); }

  /// The remainder_offset() of a lane's tile, in a block whose first row of tiles is `top`.
  constexpr u64 look_up(const TiledMatrix& w, Segment window, u32 top, u32 lane) const {
    const u32 k_tile = window.first_k_tile + lane / count();
    return k_tile < window.end_k_tile ? remainder_offset(w, top + lane % count() / atoms, k_tile * atoms + lane % atoms)
                                      : 0;
  }

  /// From a bit for each lane, one for each tile of a k-tile.
  constexpr u32 in_k_tile(u32 lanes, Segment window, u32 k_tile) const {
    return lanes >> first_lane(window, k_tile) & ~0U >> (kWarpThreads - count());
  }
};

/// One CTA's segments, cut into windows.
class WindowWalk {
 public:
  constexpr WindowWalk(const Schedule& schedule, u32 cta) : segments_(schedule, cta) {}

  /// It has no k-tiles once the work has ended, and must then not be asked again.
  constexpr Segment next(u32 max_steps) {
    if (rest_.k_tiles() == 0 && !segments_.next(rest_)) return {};
    const u32 first = rest_.first_k_tile;
    rest_.first_k_tile += rest_.k_tiles() < max_steps ? rest_.k_tiles() : max_steps;
    return {rest_.tile, first, rest_.first_k_tile};
  }

 private:
  SegmentWalk<Schedule> segments_;
  Segment rest_ = {};
};

}  // namespace sievemm::kernels::split
