#pragma once

#include "cuda/device/config.hpp"

namespace sievemm::kernels {

/// A Config as the sm90 kernel reads it for dense or 2:4 codes, and the rules that it must keep there. A k-tile is one
/// stage of W, and one or more of X.
struct QuantizedConfig : Config {
  static constexpr int kMaxColumns = 1024;

  constexpr int tiles_across() const { return columns / Quantization::kTileColumns; }
  constexpr int tile_bytes() const { return operands.quantization.tile_bytes(operands.is_sparse()); }
  constexpr int w_stage_bytes() const { return row_tiles() * tiles_across() * tile_bytes(); }
  constexpr int w_stages() const {
    return w_bytes() / w_stage_bytes() < kMaxStages ? w_bytes() / w_stage_bytes() : kMaxStages;
  }

  /// That takes a second main loop, for which a kernel with several widths has no registers.
  constexpr bool can_fuse() const { return operands.quantization.can_fuse() && width_step() == tokens; }

  constexpr int registers_needed(int batch) const {
    const int reader = operands.quantization.scales == Scales::by_column ? 20 : 8;
    return accumulator_registers() + 8 * batch + warpgroup_tiles * (reader + (can_fuse() ? 6 : 0)) + 20;
  }
  /// Fragments in a batch of wgmma. One batch runs while the next is converted, so a k-tile has an even count of them.
  constexpr int batch() const {
    const bool divides = stage_fragments() % 4 == 0 && warpgroup_tiles * fragments() % 8 == 0;
    return divides && registers_needed(4) + 8 <= consumer_registers() ? 4 : 2;
  }

  constexpr BrokenRule broken_rule() const {
    const BrokenRule shape = broken_shape_rule();
    return shape ? shape : broken_resource_rule(registers_needed(2), 2, 2 * w_stage_bytes());
  }

  constexpr BrokenRule broken_shape_rule() const {
    if (const BrokenRule rule = broken_block_rule(column_groups * Quantization::kTileColumns)) return rule;
    if (columns > kMaxColumns) return {"K is {}, and can be at most {}", columns, kMaxColumns};
    if (row_tiles() % warpgroup_tiles != 0 || warpgroups() > kMaxWarpgroups) {
      return {"M is {}, and must be 1 to 4 warpgroups of {} rows", rows, warpgroup_tiles * kWarpgroupRows};
    }
    if (column_groups > 1 && !cluster_reduction) return {"{} warpgroups share out k only in a cluster", column_groups};
    if (stage_columns % operands.atom_columns() != 0 || columns / column_groups % stage_columns != 0) {
      return {"a stage of X has {} columns, which must be whole atoms and divide {}", stage_columns,
              columns / column_groups};
    }
    return broken_sharing_rule();
  }
};

}  // namespace sievemm::kernels
