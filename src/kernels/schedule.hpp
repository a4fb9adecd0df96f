// Who multiplies what. Y is cut into output tiles, and each tile's sum along k into steps. A worker, which is one
// block or a team, first takes whole tiles in turn with the others, then one run of steps:
//
//   tiles     | 0 | 1 | 2 | 3 | 4 | 5 |     6     |     7     |
//   workers   | 0 | 1 | 2 | 0 | 1 | 2 |   0   |   1   |   2   |
//              whole tiles             runs, between cuts
//
// No runs gives whole row groups; equal parts of every tile give split-K; cuts at equal cost give stream-K.
#pragma once

#include "kernels/integers.hpp"

namespace sievemm::kernels {

/// A place in the work: just before this step of this tile.
struct Cut {
  u32 tile;
  u32 step;

  friend constexpr bool operator<(Cut a, Cut b) { return a.tile != b.tile ? a.tile < b.tile : a.step < b.step; }
};

/// Steps [first_step, end_step) of one output tile.
struct Segment {
  u32 tile;
  u32 first_step;
  u32 end_step;

  constexpr u32 steps() const { return end_step - first_step; }
};

struct TilePlace {
  u32 row_block;
  u32 token_block;
};

struct Schedule {
  static constexpr u32 kMaxCutWorkers = 144;
  /// Tiles run across this many token blocks, then down, so that one wave finds most of its X and W in L2.
  static constexpr u32 kBand = 8;

  u32 row_blocks;
  u32 token_blocks;
  u32 steps;  ///< in each tile; at least 1
  u32 workers;
  u32 whole_tiles;
  u32 parts;  ///< if not 0, the runs are this many equal parts of each tile, and `cuts` is not used
  /// Worker w's run goes from cuts[w] to cuts[w + 1]. Only the last workers may have empty runs.
  Cut cuts[kMaxCutWorkers + 1];  // NOLINT(modernize-avoid-c-arrays): the device has no std::array

  constexpr u32 tiles() const { return row_blocks * token_blocks; }

  constexpr Cut cut(u32 worker) const {
    return parts != 0 ? Cut{worker / parts, worker % parts * steps / parts} : cuts[worker];
  }

  constexpr TilePlace place(u32 tile) const {
    if (token_blocks == 1) return {tile, 0};
    const u32 first = tile / (kBand * row_blocks) * kBand;
    const u32 width = token_blocks - first < kBand ? token_blocks - first : kBand;
    const u32 within = tile - first * row_blocks;
    return {within / width, first + within % width};
  }

  /// The first worker, and the one past the last, whose runs cross a tile that `worker`'s run crosses.
  constexpr u32 first_sharer(u32 tile, u32 worker) const {
    while (Cut{tile, 0} < cut(worker)) --worker;
    return worker;
  }

  constexpr u32 end_sharer(u32 tile, u32 worker) const {
    while (cut(worker).tile <= tile) ++worker;
    return worker;
  }

  /// The part of `worker`'s run that lies in `tile`.
  constexpr Segment segment_of(u32 worker, u32 tile) const {
    const Cut begin = cut(worker);
    const Cut end = cut(worker + 1);
    return {tile, tile == begin.tile ? begin.step : 0, tile == end.tile ? end.step : steps};
  }
};

/// One worker's segments, in the order that it multiplies them.
class SegmentWalk {
 public:
  constexpr SegmentWalk(const Schedule& schedule, u32 worker)
      : schedule_(schedule), worker_(worker), tile_(worker < schedule.whole_tiles ? worker : run_start()) {}

  constexpr bool next(Segment& segment) {
    if (tile_ < schedule_.whole_tiles) {
      segment = {tile_, 0, schedule_.steps};
      tile_ += schedule_.workers;
      if (tile_ >= schedule_.whole_tiles) tile_ = run_start();
      return true;
    }
    if (tile_ > schedule_.cut(worker_ + 1).tile) return false;
    segment = schedule_.segment_of(worker_, tile_++);
    return segment.first_step < segment.end_step;
  }

 private:
  constexpr u32 run_start() const { return schedule_.cut(worker_).tile; }

  const Schedule& schedule_;
  u32 worker_;
  u32 tile_;
};

}  // namespace sievemm::kernels
