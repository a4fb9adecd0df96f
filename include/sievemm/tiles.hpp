// Which tile shapes a GPU can run, and why not the others. None of it needs a GPU or a compiler.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sievemm/matmul.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm {

/// What the shapes are for. The type of Y has no bearing on them.
struct TileQuery {
  DType dtype = DType::f16;       ///< of W
  Layout layout = Layout::dense;  ///< automatic counts as dense
  Precision precision = Precision::standard;
  int compute_capability = 90;           ///< from 80 up, as in GpuInfo
  std::optional<int> shared_bytes = {};  ///< the most for one block, if that is less than the architecture's
  std::optional<QuantizeOptions> quantization = {};  ///< of W; `dtype` is then X's
};

/// What a block takes of a multiprocessor.
struct TileResources {
  int warps = 0;
  int registers = 0;  ///< of a thread that multiplies; in the sm80 kernel, an estimate
  int shared_bytes = 0;
  int blocks_per_sm = 0;
  double occupancy = 0;  ///< the share of a multiprocessor's warps that those blocks have
};

/// A shape, with the planner's choices where none was named.
struct Tile {
  TileShape block;
  std::optional<TileShape> warp = {};       ///< in the sm80 kernel
  std::optional<TileShape> warpgroup = {};  ///< in the sm90 kernels, if the shape is ok
  TileShape instruction = {};
  int stages = 0;
  bool in_cluster = false;                 ///< the blocks that split a sum along k form a cluster
  bool is_default = false;                 ///< the planner may pick it unasked
  TileResources resources = {};            ///< zeros unless it is ok
  std::string reason = {};                 ///< the rule that it breaks, with the numbers
  std::vector<std::string> warnings = {};  ///< why it runs badly

  bool ok() const { return reason.empty(); }
};

struct TileCheck {
  /// All that a Plan would choose among. If there is none, the one refused shape.
  std::vector<Tile> tiles;
  std::string refusal = {};  ///< what a Plan would throw; empty if it would not
  /// With a refusal, the nearest options that a Plan takes. They name what the refused ones do, and at most a warp
  /// more.
  std::vector<PlanOptions> nearest = {};

  bool ok() const { return refusal.empty(); }
};

/// Judges the block, warp, instruction, stages and split_k of `options` by the rules that a Plan applies. Throws
/// InputError only for a query that no kernel serves.
TileCheck check_tiles(const TileQuery& query, const PlanOptions& options);

/// The planner's own shapes in each kernel, then the other blocks of powers of two that the sm80 kernel runs well.
std::vector<Tile> list_tiles(const TileQuery& query);

}  // namespace sievemm
