#pragma once

#include "cuda/device/config.hpp"

namespace sievemm::kernels {

constexpr int kStripRows = 16;   ///< of W in one mma
constexpr int kGroupTokens = 8;  ///< in one mma
constexpr int kChunkBytes = 16;  ///< of a row: what cp.async copies, and the width of ldmatrix's squares

/// The largest power of two, up to the power of two `most`, that divides a positive `value`.
constexpr int power_of_two_in(int value, int most) { return (value & -value) < most ? value & -value : most; }

/// The most units that a stretch of this size touches when it starts at a multiple of its size.
constexpr int units_touched(int size, int unit) { return (size + 2 * unit - power_of_two_in(size, unit) - 1) / unit; }

/// The K of the longest instruction for these operands.
constexpr int longest_instruction(Operands operands) {
  const int chunks = operands.is_sparse() ? 4 : 2;
  return (operands.full_f32 ? 1 : chunks) * kChunkBytes / bytes_of(operands.x);
}

/// Most operands also have an instruction of half that K.
constexpr int shortest_instruction(Operands operands) {
  const bool has_one = operands.full_f32 || is_fp8(operands.x) || operands.is_in_registers();
  return longest_instruction(operands) / (has_one ? 1 : 2);
}

/// A Config as the sm80 kernel reads it, and the rules that it must keep there. Warps tile the block, and instructions
/// tile a warp. A k-tile is one stage. The sizes make sense only if broken_shape_rule() finds nothing.
struct Sm80Config : Config {
  static constexpr int kMaxSide = 1024;
  static constexpr int kMaxWarps = 32;
  /// Twice a thread's registers. Past that, compiling takes long and gives nothing of use.
  static constexpr int kMaxAccumulators = 512;
  /// A W that is expanded comes in tiles of 64 rows by this many dense bytes.
  static constexpr int kPackedTileRowBytes = 512;
  /// For each 64 rows of those: one full tile, or two bitmap tiles that are half zeros; in 8 bits, 57% zeros.
  static constexpr int kTileRoom = 38'400;
  static constexpr int kHybridTileRoom = 61'440;

  constexpr Extents warps() const { return {rows / warp.m, tokens / warp.n, columns / warp.k}; }
  /// Of one warp in one k-tile.
  constexpr Extents instructions() const {
    return {warp.m / instruction.m, warp.n / instruction.n, warp.k / instruction.k};
  }
  constexpr int chunks_of(int k) const { return k * bytes_of(operands.x) / kChunkBytes; }

  // Shared memory: the stages of X, then W. Warps that share out k add their accumulators there afterwards.
  constexpr int x_stage_bytes() const { return tokens * chunks_of(columns) * kChunkBytes; }
  constexpr int metadata_atoms() const { return units_touched(columns, operands.atom_columns()); }
  /// Of 16 rows of one 2:4 tile.
  constexpr int strip_metadata_bytes() const { return kWarpThreads * metadata_words(bytes_of(operands.w)) * 4; }
  constexpr int w_stage_bytes() const {
    if (operands.is_quantized() && !operands.is_expanded()) {
      return row_tiles() * (columns / Quantization::kTileColumns) *
             operands.quantization.tile_bytes(operands.is_sparse());
    }
    const int dense = rows * chunks_of(columns) * kChunkBytes;
    if (operands.is_dense()) return dense;
    return operands.is_expanded() ? 0 : dense / 2 + rows / kStripRows * metadata_atoms() * strip_metadata_bytes();
  }
  constexpr int packed_tile_columns() const { return kPackedTileRowBytes / operands.stored_bytes(); }
  constexpr int tile_room() const {
    if (operands.is_hybrid()) return kHybridTileRoom;
    return kTileRoom + packed_tile_columns() / Quantization::kTileColumns * operands.quantization.scale_bytes();
  }
  constexpr int packed_tiles() const { return operands.is_expanded() ? units_touched(rows, kWarpgroupRows) : 0; }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): Config's is for the sm90 kernels, and wrong here
  constexpr int shared_bytes() const {
    const int operand_bytes = stages * (x_stage_bytes() + w_stage_bytes()) + packed_tiles() * tile_room();
    const int reduction_bytes = warps().k > 1 ? rows * tokens * 4 : 0;
    return operand_bytes > reduction_bytes ? operand_bytes : reduction_bytes;
  }

  /// An estimate, for a thread: its accumulators, the operands of one round of instructions, and addresses.
  constexpr int registers_needed() const {
    const int reader = operands.stored_bytes() == 1 ? 16 : 12;
    const int strip = (operands.is_expanded() ? reader : 5) + (operands.is_quantized() ? 10 : 0);
    const int group = operands.full_f32 ? 8 : chunks_of(instruction.k);
    const int round = instructions().m * strip + instructions().n * group;
    // fp8 is widened, or has accumulators on their way to f32.
    const int main_loop = is_fp8(operands.x) ? 2 * round + 64 : round + 48;
    constexpr int kEpilogue = 56;
    return accumulator_registers() + (main_loop > kEpilogue ? main_loop : kEpilogue);
  }
  /// Each quarter of an SM has 512 registers for each lane, and a quarter of the warps.
  constexpr int register_limit() const {
    const int share = 512 / ((consumer_warps() * blocks_per_sm + 3) / 4) / 8 * 8;
    return share < 255 ? share : 255;
  }
  /// That is slow, but breaks no rule.
  constexpr bool spills() const { return registers_needed() > register_limit(); }

  /// `shared_limit` is the shared memory that the GPU gives a block.
  constexpr BrokenRule broken_rule(int shared_limit) const {
    if (const BrokenRule rule = broken_shape_rule()) return rule;
    if (stages < 2 || stages > kMaxStages) {
      return {"there are {} stages, and there must be 2 to {}", stages, kMaxStages};
    }
    if (shared_bytes() > shared_limit) {
      return {"it takes {} bytes of shared memory, and a block can have {}", shared_bytes(), shared_limit};
    }
    return {};
  }

  constexpr BrokenRule broken_shape_rule() const {
    if (const BrokenRule rule = broken_instruction_rule()) return rule;
    if (const BrokenRule rule = broken_division_rule()) return rule;
    if (consumer_warps() > kMaxWarps) {
      return {"it has {} warps, and a block can have {}", consumer_warps(), kMaxWarps};
    }
    if (accumulator_registers() > kMaxAccumulators) {
      return {"the warp's M and N give a thread {} accumulators, and it can have {}", accumulator_registers(),
              kMaxAccumulators};
    }
    if (operands.is_quantized() && rows % kWarpgroupRows != 0) {
      return {"the block's M is {}, and with quantised weights it must be a multiple of {}", rows, kWarpgroupRows};
    }
    if (constexpr int kUnit = Quantization::kTileColumns; operands.is_quantized() && warp.k % kUnit != 0) {
      return {"the warp's K is {}, and with quantised weights it must be a multiple of {}", warp.k, kUnit};
    }
    if (!operands.is_expanded()) return {};
    if (operands.is_hybrid() && columns != packed_tile_columns()) {
      return {"the block's K is {}, and must be the {} columns of a hybrid tile", columns, packed_tile_columns()};
    }
    if (packed_tile_columns() % columns != 0) {
      return {"the block's K is {}, and must divide the {} columns of a bitmap's tile", columns, packed_tile_columns()};
    }
    if (warp.k != columns) {
      return {"the warp's K is {}, and with a bitmap it must be the block's {}", warp.k, columns};
    }
    return {};
  }

 private:
  constexpr BrokenRule broken_instruction_rule() const {
    const auto [m, n, k] = instruction;
    const int longest = longest_instruction(operands);
    const int shortest = shortest_instruction(operands);
    if (m != kStripRows) return {"the instruction's M is {}, and must be {}", m, kStripRows};
    if (n != kGroupTokens) return {"the instruction's N is {}, and must be {}", n, kGroupTokens};
    if (k == longest || k == shortest) return {};
    if (longest == shortest) return {"the instruction's K is {}, and in this type and layout must be {}", k, longest};
    return {"the instruction's K is {}, and in this type and layout must be {} or half of that", k, longest};
  }

  constexpr BrokenRule broken_division_rule() const {
    const auto divides = [](int part, int whole) { return whole > 0 && whole % part == 0; };
    const auto [m, n, k] = instruction;
    if (!divides(m, warp.m)) return {"the warp's M is {}, and must be a multiple of the instruction's {}", warp.m, m};
    if (!divides(n, warp.n)) return {"the warp's N is {}, and must be a multiple of the instruction's {}", warp.n, n};
    if (!divides(k, warp.k)) return {"the warp's K is {}, and must be a multiple of the instruction's {}", warp.k, k};
    if (!divides(warp.m, rows)) return {"the block's M is {}, and must be a multiple of the warp's {}", rows, warp.m};
    if (!divides(warp.n, tokens)) {
      return {"the block's N is {}, and must be a multiple of the warp's {}", tokens, warp.n};
    }
    if (!divides(warp.k, columns)) {
      return {"the block's K is {}, and must be a multiple of the warp's {}", columns, warp.k};
    }
    const int wider = rows > tokens ? rows : tokens;
    const int side = wider > columns ? wider : columns;
    if (side > kMaxSide) return {"the block has a side of {}, and the longest allowed is {}", side, kMaxSide};
    return {};
  }
};

}  // namespace sievemm::kernels
