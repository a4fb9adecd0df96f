#pragma once

#include "cuda/device/config.hpp"

namespace sievemm::kernels {

/// A Config as the sm90 kernels read it whose W stays in shared memory, and the rules that it must keep there. A k-tile
/// is one stage of X and one of W.
struct StagedConfig : Config {
  static constexpr int kMaxAtoms = 8;

  /// Four instructions: the most whose fp8 accumulators stay in the tensor cores.
  constexpr int promoted_atoms() const { return operands.is_dense() ? 1 : 2; }

  /// A warpgroup that is alone on its SM must keep the tensor cores busy by itself. A 2:4 k-tile would need a second
  /// set of registers for its metadata.
  constexpr bool overlaps_k_tiles() const {
    return operands.is_dense() && !operands.promotes && warpgroups() * blocks_per_sm == 1;
  }

  constexpr int tile_bytes() const {
    constexpr int kDenseBytes = kWarpgroupRows * kSwizzleBytes;
    if (operands.is_dense()) return kDenseBytes;
    return kDenseBytes / 2 + kWarpgroupThreads * metadata_words(bytes_of(operands.w)) * 4;
  }
  constexpr int w_stage_bytes() const { return row_tiles() * stage_atoms() * tile_bytes(); }
  constexpr int w_stages() const {
    return w_bytes() / w_stage_bytes() < kMaxStages ? w_bytes() / w_stage_bytes() : kMaxStages;
  }

  constexpr int registers_needed() const {
    const int metadata =
        operands.is_dense() ? 0 : warpgroup_tiles * stage_atoms() * metadata_words(bytes_of(operands.w));
    const int main_loop = (operands.promotes ? tokens / 2 : 0) + metadata + 20;
    constexpr int kEpilogue = 32;
    return accumulator_registers() + (main_loop > kEpilogue ? main_loop : kEpilogue);
  }

  constexpr BrokenRule broken_rule() const {
    const BrokenRule shape = broken_shape_rule();
    return shape ? shape : broken_resource_rule(registers_needed(), 2, 2 * w_stage_bytes());
  }

  constexpr BrokenRule broken_shape_rule() const {
    if (const BrokenRule rule = broken_block_rule(operands.atom_columns())) return rule;
    if (stage_atoms() > kMaxAtoms)
      return {"K is {}, and can be at most {}", columns, kMaxAtoms * operands.atom_columns()};
    if (rows > 256) return {"M is {}, and can be at most {}", rows, 256};
    if (row_tiles() % warpgroup_tiles != 0 || row_groups() > kMaxWarpgroups) {
      return {"M is {}, and must be 1 to 4 warpgroups of {} rows", rows, warpgroup_tiles * kWarpgroupRows};
    }
    return broken_sharing_rule();
  }
};

}  // namespace sievemm::kernels
