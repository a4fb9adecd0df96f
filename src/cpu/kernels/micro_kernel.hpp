// The contract between the CPU back end's loops and the code for one instruction set. Every micro-kernel does this for
// some rows of W and a tile, which is a few tokens of X:
//
//     for each column c, from the first:  sum of (row, token) += x[c][token] * w[c][row]
//
//  1. Each sum is one chain of f32 multiply-adds in column order. They are fused if `fused` says so. So cutting
//     the columns, the rows or the tokens into parts changes no bit of the result.
//  2. A column kernel has rows in its vectors' lanes. It takes a panel, which is 32 rows, and multiplies zeros too.
//     Its x is [columns][tokens], and its sums are [tokens][32].
//  3. A row kernel has tokens in the lanes, and multiplies only nonzeros. Its tile is a whole number of vectors, or one
//     token. Its x is [columns][tokens], and its sums are [rows][tokens].
//  4. x, the sums and a dense panel, [columns][32], are f32 without gaps. Nothing needs more than its element's
//     alignment. There may be no columns.
//  5. A kernel may load kValuePadding bytes past W's last value, and ignores what it finds there. It may prefetch any
//     address, and touches nothing else outside its operands.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "sievemm/dtype.hpp"
#include "sievemm/weight_format.hpp"

namespace sievemm::cpu_backend {

constexpr int kPanelRows = 32;
constexpr int kMaxTileTokens = 12;
constexpr int kValuePadding = 64;

/// Bit r is set if row r of the panel has a nonzero in this column.
using ColumnMask = std::uint32_t;

/// A place in a packed panel: this column's mask and values, followed by those of the next columns.
struct PanelCursor {
  const ColumnMask* masks = nullptr;
  const void* values = nullptr;
};

/// Multiplies by packed columns, which expand in registers. Returns the place after them.
using StreamKernel = PanelCursor (*)(PanelCursor w, std::int64_t columns, const float* x, float* sums);
/// Does the same for one token and two panels, whose chains then overlap. Its sums are [2][32].
using PairKernel = std::array<PanelCursor, 2> (*)(std::array<PanelCursor, 2> w, std::int64_t columns, const float* x,
                                                  float* sums);
/// A StreamKernel that also writes the columns as a dense panel, for other tiles.
using ExpandKernel = PanelCursor (*)(PanelCursor w, std::int64_t columns, const float* x, float* sums, float* dense);
/// Multiplies by a dense panel. Meanwhile it prefetches from `upcoming` on.
using DenseKernel = void (*)(const float* w, std::int64_t columns, const float* x, float* sums, const void* upcoming);

constexpr int kMaxSkipColumns = 64;
constexpr int kMaxSkipVectors = 8;

/// Some columns of a panel, in a form that can be walked by rows.
struct alignas(64) OpenPanel {
  std::array<float, std::size_t{kMaxSkipColumns} * kPanelRows> values;  ///< in the panel's order
  std::array<std::uint32_t, kMaxSkipColumns> starts;                    ///< the values before each column
  std::array<std::uint64_t, kPanelRows> row_masks;  ///< bit c is set if the row has a nonzero in column c
};

/// Multiplies nothing, and returns the place after the columns.
using OpenKernel = PanelCursor (*)(PanelCursor w, std::int64_t columns, OpenPanel& open);
/// The row kernel of a panel. Meanwhile it prefetches from `upcoming` on.
using SkipKernel = void (*)(const OpenPanel& w, const float* x, float* sums, PanelCursor upcoming);

constexpr int kGroupRows = 16;
constexpr int kMaxGatherVectors = 4;

/// Rows of the gather layout that each take `steps` nonzeros. A step is one nonzero of each of them.
struct RowGroup {
  std::array<std::uint16_t, kGroupRows> rows;  ///< of the sums; of one that is named twice, a kernel keeps either sum
  std::uint32_t chunk;
  std::uint32_t steps;
};

struct GatherRun {
  std::span<const RowGroup> groups;
  std::int64_t chunk_places = 0;          ///< a nonzero's column of x is chunk * chunk_places + its place
  const std::uint16_t* places = nullptr;  ///< [the steps of all groups][16]
  const void* values = nullptr;           ///< likewise
};

/// The row kernel of the gather layout.
using GatherKernel = void (*)(const GatherRun& w, const float* x, float* sums);

// Quantised weights come in panels of 64 rows, and those in steps of 8 columns. A step of 4-bit codes is a word for
// each row, with the first column in its lowest bits and an int4 plus 8. A step of bytes is [8][64].
constexpr int kCodeRows = 64;
constexpr int kStepColumns = 8;

/// Steps of one panel that share their scales. A weight is scale * (code - zero point), rounded once.
struct CodeRun {
  const void* codes = nullptr;
  std::int64_t steps = 0;
  const float* scales = nullptr;       ///< [64]
  const float* zero_points = nullptr;  ///< likewise, for the kernels that take them
};

struct CodeKernels {
  /// For one token. Its sums are [64].
  void (*stream)(const CodeRun& w, const float* x, float* sums) = nullptr;
  /// Writes the columns as two dense panels, the second `pitch` floats after the first.
  void (*expand)(const CodeRun& w, float* dense, std::int64_t pitch) = nullptr;
};

/// The kernels of one instruction set for one type of weight.
struct MicroKernels {
  int lanes = 0;
  bool fused = false;
  int tile_tokens = 0;                                   ///< the most whose sums fit a column kernel's registers
  std::array<StreamKernel, kMaxTileTokens> stream = {};  ///< by tokens - 1
  std::array<ExpandKernel, kMaxTileTokens> expand = {};  ///< by tokens - 1
  std::array<DenseKernel, kMaxTileTokens> dense = {};    ///< by tokens - 1
  PairKernel pair = nullptr;
  OpenKernel open = nullptr;
  std::array<SkipKernel, kMaxSkipVectors> skip = {};        ///< by vectors - 1
  int gather_vectors = 0;                                   ///< the most that it has a gather kernel for
  std::array<GatherKernel, kMaxGatherVectors> gather = {};  ///< by vectors - 1
  GatherKernel gather_one_token = nullptr;
  void (*widen)(const void* values, float* out) = nullptr;                        ///< 64 of them
  CodeKernels (*for_codes)(WeightFormat format, bool has_zero_points) = nullptr;  ///< the same for every type
};

struct InstructionSet {
  std::string_view name;
  bool available = false;                    ///< on this processor
  MicroKernels (*kernels)(DType) = nullptr;  ///< for each type of operand
};

InstructionSet avx512_vbmi2();  ///< named as avx512 is
InstructionSet avx512();
InstructionSet avx2();
InstructionSet portable();

/// The best that the processor has, but none better than `cap` unless that is empty.
InstructionSet best_instruction_set(std::string_view cap);

/// The best that SIEVEMM_CPU_ISA allows.
InstructionSet chosen_instruction_set();

}  // namespace sievemm::cpu_backend
