#pragma once

#include "cuda/device/config.hpp"
#include "cuda/layouts/bitmap/tile.hpp"

namespace sievemm::kernels {

/// A Config as the bitmap kernel reads it, and the rules that it must keep there. A warpgroup takes one tile of W in
/// each k-tile.
struct BitmapConfig : Config {
  static constexpr int kRingAlignment = 128;

  constexpr int ring_slots() const { return (warpgroups() <= 2 ? 8 : 4) * warpgroups(); }

  constexpr bitmap::Format format() const { return {operands.stored_bytes()}; }

  constexpr int full_tile_room() const {
    const int scales = format().columns() / Quantization::kTileColumns * operands.quantization.scale_bytes();
    return (static_cast<int>(format().full_tile_bytes()) + scales + kRingAlignment - 1) / kRingAlignment *
           kRingAlignment;
  }

  constexpr int registers_needed(int batch) const {
    return (operands.promotes ? 2 : 1) * accumulator_registers() + 2 * bitmap::kFragmentCells * batch +
           (operands.is_quantized() ? 40 : 32);
  }
  /// Fragments in a batch of wgmma. One batch runs while the next is expanded. fp8 accumulators are promoted after
  /// each.
  constexpr int batch() const { return registers_needed(4) + 8 <= consumer_registers() ? 4 : 2; }

  /// When the ring has room for only one dense tile, a warpgroup must be able to load all of its own while another,
  /// waiting for that room, still holds a stage.
  constexpr int min_stages() const { return (fragments() - batch() + stage_fragments() - 1) / stage_fragments() + 1; }

  constexpr BrokenRule broken_rule() const {
    if (const BrokenRule shape = broken_shape_rule()) return shape;
    // Beside the tiles of a whole k-tile, and the gap where the ring wraps, no warpgroup waits for another.
    const bool is_roomy = w_bytes() >= (warpgroups() + 1) * full_tile_room();
    return broken_resource_rule(registers_needed(2), is_roomy && operands.is_quantized() ? 2 : min_stages(),
                                full_tile_room());
  }

  constexpr BrokenRule broken_shape_rule() const {
    if (const BrokenRule rule = broken_block_rule(format().columns())) return rule;
    if (row_groups() > kMaxWarpgroups / column_groups) {
      return {"M takes {} warpgroups and K {} times that, which is more than the 4 that a block has", row_groups(),
              column_groups};
    }
    if (column_groups > 1 && !cluster_reduction) {
      return {"K is {}, and can pass {} only in a cluster, which splits k at most 8 ways", columns, format().columns()};
    }
    if (const int atom = operands.atom_columns();
        stage_columns != atom && stage_columns != 2 * atom && stage_columns != 4 * atom) {
      return {"a stage of X has {} columns, and must have 1, 2 or 4 times {}", stage_columns, atom};
    }
    return {};
  }
};

}  // namespace sievemm::kernels
