#pragma once

#include "cuda/device/quantization.hpp"
#include "sievemm/layout.hpp"

namespace sievemm::kernels {

/// How W reaches the tensor cores. It is all that the shared parts of the kernels know of a layout.
enum class WOperand : u8 {
  dense,             ///< from shared memory, which it reaches as rows
  sparse,            ///< from shared memory, as 2:4 values and metadata
  registers,         ///< expanded there from tiles of varying size
  sparse_registers,  ///< likewise, as 2:4 values and metadata
  none,              ///< the layout has a kernel of its own, and no Config
};

constexpr WOperand w_operand_of(Layout layout) {
  switch (layout) {
    case Layout::dense: return WOperand::dense;
    case Layout::two_of_four:
    case Layout::split: return WOperand::sparse;
    case Layout::bitmap: return WOperand::registers;
    case Layout::hybrid: return WOperand::sparse_registers;
    case Layout::gather:
    case Layout::automatic: break;
  }
  return WOperand::none;
}

/// What is multiplied. The planner has no choice in it.
struct Operands {
  Layout layout = Layout::bitmap;
  Type w = Type::f16;  ///< as the tensor cores get it, so X's if it is quantised
  Type x = Type::f16;
  bool promotes = false;  ///< moves accumulators from the tensor cores, which keep few bits of fp8 products, to f32
  bool full_f32 = false;  ///< f32 keeps all its bits, and so can't use the tensor cores
  Quantization quantization = {};

  friend constexpr bool operator==(const Operands&, const Operands&) = default;

  constexpr bool is_quantized() const { return quantization.code != Code::none; }
  constexpr bool is_dense() const { return w_operand_of(layout) == WOperand::dense && !is_quantized(); }
  constexpr bool is_sparse() const { return w_operand_of(layout) == WOperand::sparse || is_hybrid(); }
  constexpr bool is_expanded() const { return w_operand_of(layout) == WOperand::registers || is_hybrid(); }
  constexpr bool is_hybrid() const { return w_operand_of(layout) == WOperand::sparse_registers; }
  constexpr bool is_in_registers() const { return is_expanded() || is_quantized(); }
  /// Whether W may lie in a bare buffer.
  constexpr bool can_be_bare() const { return layout == Layout::two_of_four && !is_quantized(); }
  constexpr int atom_columns() const { return kSwizzleBytes / bytes_of(x); }
  /// Of one wgmma, or of the longest mma.
  constexpr int fragment_columns() const { return atom_columns() / (is_sparse() ? 2 : 4); }
  /// Of a nonzero in a bitmap.
  constexpr int stored_bytes() const { return is_quantized() ? 1 : bytes_of(w); }
};

/// A rule that a config breaks. `text` has a {} for the value, and may have one for the limit.
struct BrokenRule {
  const char* text = nullptr;
  int value = 0;
  int limit = 0;

  constexpr explicit operator bool() const { return text != nullptr; }
};

/// A part of the product: m runs along W's rows, and n along the tokens.
struct Extents {
  int m = 0;
  int n = 0;
  int k = 0;

  friend constexpr bool operator==(Extents, Extents) = default;
};

/// The compile-time choices of a kernel, and what follows from them on sm90. A struct for each kernel adds what is
/// its own. The sm80 kernel, whose is Sm80Config, shares only the counts of warps, threads and accumulators.
struct Config {
  static constexpr int kMaxStages = 16;
  static constexpr int kMaxClusterBlocks = 8;
  static constexpr int kMaxWarpgroups = 4;
  static constexpr int kControlBytes = 1024;  ///< barriers and other bookkeeping
  static constexpr int kGroupedBoxRows =
      kWarpgroupRows;  ///< a dense batch's tensor maps are made once, for all configs

  Operands operands;
  int rows = 0;           ///< of W in a block
  int tokens = 0;         ///< in a block: the width of wgmma
  int columns = 0;        ///< in a k-tile
  int stage_columns = 0;  ///< of X in one stage, for each warpgroup that takes a share of the k-tile
  int stages = 0;         ///< of X
  int blocks_per_sm = 1;  ///< 2 leaves half of an SM to the next launch, which loads its weights while this one ends
  /// A cluster of blocks takes one output tile and adds its accumulators through shared memory. Otherwise blocks take
  /// any number of tiles, and partial sums go through global memory.
  bool cluster_reduction = false;
  int column_groups = 1;     ///< warpgroups that share out a k-tile's columns
  int warpgroup_tiles = 1;   ///< of 64 rows, in each warpgroup
  int multicast_ctas = 1;    ///< with neighbouring rows, in a cluster: TMA multicasts each one's share of X to all
  int staged_tokens = 0;     ///< of a 16-bit Y that each warpgroup can leave to TMA
  Extents warp = {};         ///< set only for the sm80 kernel
  Extents instruction = {};  ///< likewise
  bool grouped = false;      ///< W is several matrices: see scheduler/groups.hpp

  friend constexpr bool operator==(const Config&, const Config&) = default;

  constexpr bool is_sm80() const { return warp != Extents{}; }

  constexpr int row_tiles() const { return rows / kWarpgroupRows; }
  constexpr int row_groups() const { return row_tiles() / warpgroup_tiles; }
  constexpr int w_box_rows() const { return grouped ? kGroupedBoxRows : rows; }
  /// In a grouped product a tile is only as wide as its tokens need, in steps of this many.
  constexpr int width_step() const {
    if (!grouped || is_sm80() || operands.promotes || tokens < 64) return tokens;
    return tokens <= 96 ? 16 : 32;
  }
  /// See scheduler/cluster_inbox.cuh. With more tokens it gains nothing.
  constexpr bool has_inbox() const { return cluster_reduction && tokens <= 16 && multicast_ctas == 1; }
  constexpr int multicast_rows() const { return rows * multicast_ctas; }
  /// A warpgroup's multiplies, for 64 rows: in a k-tile, and in a stage of X.
  constexpr int fragments() const { return columns / column_groups / operands.fragment_columns(); }
  constexpr int stage_fragments() const { return stage_columns / operands.fragment_columns(); }
  constexpr int warpgroups() const { return row_groups() * column_groups; }
  constexpr int consumer_warps() const {
    return is_sm80() ? rows / warp.m * (tokens / warp.n) * (columns / warp.k) : warpgroups() * kWarpgroupWarps;
  }
  /// In the sm90 kernels one more warpgroup loads.
  constexpr int threads() const { return consumer_warps() * kWarpThreads + (is_sm80() ? 0 : kWarpgroupThreads); }

  // Shared memory: the stages of X and Y, room for W, the control words.
  constexpr int shared_bytes() const { return 228 * 1024 / blocks_per_sm - 1024; }  // the driver keeps 1 KB a block
  constexpr int atom_bytes() const { return tokens * kSwizzleBytes; }
  constexpr int stage_atoms() const { return stage_columns / operands.atom_columns(); }
  constexpr int stage_bytes() const { return column_groups * stage_atoms() * atom_bytes(); }
  constexpr int x_bytes() const { return stages * stage_bytes(); }
  constexpr int y_bytes() const { return warpgroups() * staged_tokens * kSwizzleBytes; }
  constexpr int y_box_tokens() const { return grouped ? 8 : staged_tokens; }
  /// Whether a Y whose rows are contiguous, not its tokens, is staged too. It costs code, so not in every kernel.
  constexpr bool stages_rows() const {
    return staged_tokens > 0 && piece_tokens() >= 16 && !grouped && !operands.is_in_registers();
  }
  constexpr int w_bytes() const { return shared_bytes() - x_bytes() - y_bytes() - kControlBytes; }
  constexpr int accumulator_bytes() const { return consumer_warps() * kWarpThreads * accumulator_registers() * 4; }

  // Registers a thread. The producer warpgroup hands what it does not need to the others.
  constexpr int launch_registers() const { return 65536 / (threads() * register_shares()) / 8 * 8; }
  /// Of an SM's registers. One consumer warpgroup can use no more than half.
  constexpr int register_shares() const { return warpgroups() * blocks_per_sm == 1 ? 2 : blocks_per_sm; }
  constexpr int producer_registers() const {
    if (accumulator_registers() >= 192) return 24;
    // Each 2:4 matrix of a group has edges of its own to keep track of.
    return launch_registers() > 128 || (grouped && operands.can_be_bare()) ? 40 : 32;
  }
  constexpr int consumer_registers() const {
    return (launch_registers() * (warpgroups() + 1) - producer_registers()) / warpgroups() / 8 * 8;
  }
  constexpr int accumulator_registers() const {
    return is_sm80() ? warp.m * warp.n / kWarpThreads : warpgroup_tiles * tokens / 2;
  }
  constexpr int spare_registers() const { return consumer_registers() - accumulator_registers(); }

  /// Finished accumulators are handled this many tokens at a time, as registers allow.
  constexpr int piece_tokens() const {
    const bool roomy = spare_registers() >= 72 && tokens >= (cluster_reduction ? 128 : 32);
    if (tokens % 32 == 0 && staged_tokens % 32 == 0 && roomy) return 32;
    return tokens % 16 == 0 && (!cluster_reduction || tokens >= 64) ? 16 : 8;
  }

 protected:
  /// The rules that come first: the sizes above make sense only for a shape that keeps them.
  constexpr BrokenRule broken_block_rule(int column_unit) const {
    if (rows <= 0 || rows % kWarpgroupRows != 0) return {"M is {}, and must be a multiple of {}", rows, kWarpgroupRows};
    if (tokens <= 0 || tokens > 256 || tokens % 8 != 0) {
      return {"N is {}, and must be a multiple of 8 up to 256", tokens};
    }
    if (operands.w == Type::s8 && tokens > 32 && tokens % 16 != 0) {
      return {"N is {}, and past 32 it must be a multiple of 16 in s8", tokens};
    }
    if (columns <= 0 || columns % column_unit != 0)
      return {"K is {}, and must be a multiple of {}", columns, column_unit};
    return {};
  }

  constexpr BrokenRule broken_sharing_rule() const {
    if (cluster_reduction && warpgroup_tiles > 1)
      return {"in a cluster a warpgroup takes 64 rows, not {}", warpgroup_tiles * kWarpgroupRows};
    if (tokens % width_step() != 0) return {"N is {}, and must be a multiple of {} in a group", tokens, width_step()};
    if (tokens % (8 * multicast_ctas) != 0) {
      return {"N is {}, and must be a multiple of {} for the blocks to share X", tokens, 8 * multicast_ctas};
    }
    return {};
  }

  /// `registers` and `min_w_bytes` are what the layout's main loop needs.
  constexpr BrokenRule broken_resource_rule(int registers, int min_stages, int min_w_bytes) const {
    const int usable_bytes = shared_bytes() - kControlBytes;
    if (registers > consumer_registers()) {
      return {"a thread needs {} registers, and can have {}", registers, consumer_registers()};
    }
    // ptxas fits each wgmma, with what it needs beside the accumulators, into the registers that a thread starts with.
    if (const int most = (launch_registers() - 27) / 4 * 8; tokens > most) {
      return {"N is {}, and the registers of a block of this M allow at most {}", tokens, most};
    }
    if (staged_tokens > 0 && (tokens % staged_tokens != 0 || staged_tokens % piece_tokens() != 0)) {
      return {"Y is staged {} tokens at a time, which must be whole pieces and divide N = {}", staged_tokens, tokens};
    }
    if (stages < min_stages || stages > kMaxStages) {
      return {"there are {} stages, and there must be {} to 16", stages, min_stages};
    }
    if (w_bytes() < min_w_bytes) {
      return {"the stages of X take {} bytes of shared memory, and only {} are left beside W", x_bytes(),
              usable_bytes - y_bytes() - min_w_bytes};
    }
    return {};
  }
};

}  // namespace sievemm::kernels
