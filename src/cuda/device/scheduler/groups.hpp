// A grouped product: each of several matrices multiplies its own tokens. Only the GPU knows how many those are, so it
// numbers the output tiles and cuts the work itself. With blocks of 4 tokens, and 2 blocks of rows:
//
//   tokens     | 0 0 0 0 0 0 | 2 | 3 3 3 |      ends 6, 6, 7, 10
//   tiles      | 0       1   | 4 | 6     |
//              | 2       3   | 5 | 7     |
#pragma once

#include "cuda/device/scheduler/schedule.hpp"

namespace sievemm::kernels {

struct Groups {
  /// In the GPU's memory: for each, what the kernel takes as W.
  const void* matrices;
  /// Where each matrix's tokens end. Without these, each has `tokens_each`.
  const int* ends;
  u32 count;
  u32 tokens_each;
  u32 tokens;  ///< of all
  /// Matrix i reads X from i times this many tokens before its own. `tokens_each` has all share one X.
  u32 x_lag;
  /// A last wave of up to this many tiles is cut into runs.
  u32 max_cut_tiles;
  /// They were final before the launch ahead let this one start, so W can be requested while that one runs.
  bool ends_are_ready;

  /// Within X, whatever `ends` holds. It may still be less than the end before it.
  constexpr u32 end_of(u32 matrix) const {
    if (ends == nullptr) return (matrix + 1) * tokens_each;
    const int end = ends[matrix];
    if (end < 0) return 0;
    return static_cast<u32>(end) < tokens ? static_cast<u32>(end) : tokens;
  }
};

/// Whole tiles in turn, and the last wave in runs of one length.
struct GroupSchedule : Runs<GroupSchedule> {
  u32 tiles;
  u32 k_tiles;
  u32 ctas;
  u32 whole_tiles;
  u32 run_k_tiles;

  static constexpr GroupSchedule of(u32 tiles, u32 k_tiles, u32 ctas, u32 max_cut_tiles) {
    const u32 cut_tiles = tiles % ctas <= max_cut_tiles ? tiles % ctas : 0;
    const u32 runs = cut_tiles * kMaxRunsInATile < ctas ? cut_tiles * kMaxRunsInATile : ctas;
    return {{}, tiles, k_tiles, ctas, tiles - cut_tiles, runs == 0 ? 0 : (cut_tiles * k_tiles + runs - 1) / runs};
  }

  constexpr Cut cut(u32 cta) const {
    const u32 tile = whole_tiles + cta * run_k_tiles / k_tiles;
    return tile < tiles ? Cut{tile, cta * run_k_tiles % k_tiles} : Cut{tiles, 0};
  }
};

}  // namespace sievemm::kernels
