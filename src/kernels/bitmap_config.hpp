#pragma once

#include "kernels/bitmap_tile.hpp"

namespace sievemm::kernels {

/// A rule that a config breaks. `text` has a {} for the value, and may have one for the limit.
struct BrokenRule {
  const char* text = nullptr;
  int value = 0;
  int limit = 0;
};

/// The compile-time choices of the bitmap kernel, all that follows from them, and the rules that they must keep.
struct BitmapConfig {
  static constexpr int kMostStages = 16;
  static constexpr int kMostClusterBlocks = 8;
  static constexpr int kControlBytes = 1024;  ///< barriers and the ring's bookkeeping
  static constexpr int kRingAlignment = 128;

  int rows;           ///< of W in a block: 64 for each warpgroup side by side
  int tokens;         ///< in a block: the width of wgmma
  int columns;        ///< in a step: 256 for each warpgroup that takes a share of k
  int stage_columns;  ///< of X in one stage, for each such warpgroup
  int stages;
  int blocks_per_sm;  ///< 2 leaves half of an SM to the next launch, which loads its weights while this one ends
  /// A cluster of blocks takes one output tile and adds its sums through shared memory. Otherwise blocks work alone, on
  /// any number of tiles, and sums that span blocks go through global memory.
  bool cluster_sums;

  friend constexpr bool operator==(const BitmapConfig&, const BitmapConfig&) = default;

  constexpr int row_groups() const { return rows / bitmap::kTileRows; }
  constexpr int column_groups() const { return columns / bitmap::kTileColumns; }
  constexpr int warpgroups() const { return row_groups() * column_groups(); }
  constexpr int multiplying_warps() const { return warpgroups() * kWarpgroupWarps; }
  /// One more warpgroup loads.
  constexpr int threads() const { return (warpgroups() + 1) * kWarpgroupThreads; }

  // Shared memory: the stages of X, the ring of W's tiles, the control words.
  constexpr int shared_bytes() const { return 228 * 1024 / blocks_per_sm - 1024; }  // the driver keeps 1 KB a block
  constexpr int slab_bytes() const { return tokens * kSlabColumns * 2; }
  constexpr int stage_slabs() const { return stage_columns / kSlabColumns; }
  constexpr int stage_bytes() const { return column_groups() * stage_slabs() * slab_bytes(); }
  constexpr int x_bytes() const { return stages * stage_bytes(); }
  constexpr int ring_bytes() const { return shared_bytes() - x_bytes() - kControlBytes; }
  constexpr int ring_slots() const { return (warpgroups() <= 2 ? 8 : 4) * warpgroups(); }
  constexpr int sum_bytes() const { return warpgroups() * bitmap::kTileRows * tokens * 4; }

  // Registers a thread. The loading warpgroup hands what it does not need to the others.
  constexpr int launch_registers() const { return 65536 / (threads() * blocks_per_sm) / 8 * 8; }
  constexpr int loader_registers() const { return launch_registers() > 96 ? 40 : 32; }
  constexpr int multiplier_registers() const {
    return (launch_registers() * (warpgroups() + 1) - loader_registers()) / warpgroups() / 8 * 8;
  }
  constexpr int registers_needed(int fragments) const { return tokens / 2 + 2 * 4 * fragments + 32; }
  /// Fragments of 16 columns in a batch of wgmma. One batch runs while the next is expanded.
  constexpr int batch() const { return registers_needed(4) + 8 <= multiplier_registers() ? 4 : 2; }

  /// When the ring has room for only one dense tile, a warpgroup must be able to load all of its own while another,
  /// waiting for that room, still holds a stage.
  constexpr int fewest_stages() const {
    return (bitmap::kTileColumns - batch() * kFragmentColumns + stage_columns - 1) / stage_columns + 1;
  }

  constexpr BrokenRule broken_rule() const {
    const BrokenRule shape = broken_shape_rule();
    return shape.text != nullptr ? shape : broken_resource_rule();
  }

  /// The rules that come first: the sizes above make sense only for a shape that keeps them.
  constexpr BrokenRule broken_shape_rule() const {
    using bitmap::kTileColumns;
    using bitmap::kTileRows;
    if (rows <= 0 || rows % kTileRows != 0) return {"M is {}, and must be a multiple of {}", rows, kTileRows};
    if (tokens <= 0 || tokens > 256 || tokens % 8 != 0)
      return {"N is {}, and must be a multiple of 8 up to 256", tokens};
    if (columns <= 0 || columns % kTileColumns != 0)
      return {"K is {}, and must be a multiple of {}", columns, kTileColumns};
    if (row_groups() > 4 / column_groups()) {
      return {"M/64 = {} warpgroups times K/256 = {} is more than the 4 that a block has", row_groups(),
              column_groups()};
    }
    if (column_groups() > 1 && !cluster_sums) {
      return {"K is {}, and can pass {} only in a cluster, which splits k at most 8 ways", columns, kTileColumns};
    }
    if (stage_columns != 64 && stage_columns != 128 && stage_columns != 256) {
      return {"a stage of X has {} columns, and must have 64, 128 or 256", stage_columns};
    }
    return {};
  }

 private:
  constexpr BrokenRule broken_resource_rule() const {
    constexpr int kFullTileRoom = (bitmap::kFullTileBytes + kRingAlignment - 1) / kRingAlignment * kRingAlignment;
    const int usable_bytes = shared_bytes() - kControlBytes;
    if (launch_registers() > 255) return {"one warpgroup needs only half of an SM, not 1/{}", blocks_per_sm};
    if (registers_needed(2) > multiplier_registers()) {
      return {"a thread needs {} registers, and can have {}", registers_needed(2), multiplier_registers()};
    }
    if (stages < fewest_stages() || stages > kMostStages) {
      return {"there are {} stages, and there must be {} to 16", stages, fewest_stages()};
    }
    if (ring_bytes() < kFullTileRoom) {
      return {"the stages of X take {} bytes of shared memory, and only {} are left beside one full tile of W",
              x_bytes(), usable_bytes - kFullTileRoom};
    }
    if (cluster_sums && sum_bytes() > usable_bytes) {
      return {"the block's sums take {} bytes of shared memory, and it has {}", sum_bytes(), usable_bytes};
    }
    return {};
  }
};

}  // namespace sievemm::kernels
