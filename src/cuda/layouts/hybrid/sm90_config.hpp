#pragma once

#include "cuda/layouts/bitmap/sm90_config.hpp"
#include "cuda/layouts/hybrid/tile.hpp"

namespace sievemm::kernels {

/// A Config as the hybrid kernel reads it, and the rules that it must keep there. A stage of X spans a tile, since a
/// stray may be in any of its columns.
struct HybridConfig : Config {
  static constexpr int kFullTileRoom = (hybrid::kFullTileBytes + BitmapConfig::kRingAlignment - 1) /
                                       BitmapConfig::kRingAlignment * BitmapConfig::kRingAlignment;

  constexpr int ring_slots() const { return BitmapConfig{*this}.ring_slots(); }

  constexpr int registers_needed(int batch) const {
    return accumulator_registers() + 2 * bitmap::kFragmentCells * batch + 32;
  }
  constexpr int batch() const { return registers_needed(4) + 8 <= consumer_registers() ? 4 : 2; }

  constexpr BrokenRule broken_rule() const {
    const BrokenRule shape = BitmapConfig{*this}.broken_shape_rule();
    if (shape) return shape;
    if (stage_columns != hybrid::kTileColumns)
      return {"a stage of X has {} columns, and must have {}", stage_columns, hybrid::kTileColumns};
    return broken_resource_rule(registers_needed(2), 2, kFullTileRoom);
  }
};

}  // namespace sievemm::kernels
