// The table of the GPU's layouts. All that the rest of the library knows of one is its record here.
// docs/internals/adding-a-layout.md walks through it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/backend.hpp"
#include "cuda/device/config.hpp"
#include "cuda/layouts/rates.hpp"

namespace sievemm::plan {

struct Costs;
struct LayoutProblem;
struct Problem;
struct WayEstimate;

}  // namespace sievemm::plan

namespace sievemm::gpu {

struct KernelSource;
struct PackedTiles;
struct TileIndex;

/// Queues an assertion that a bare buffer holds packed tiles.
using BareCheck = std::function<void(const void* buffer, Stream stream)>;

/// What planning needs to know of a layout in one of the two shared kernels.
struct KernelOps {
  /// The closed list that the planner picks from unless the caller names a shape, so a new size compiles nothing.
  std::vector<kernels::Config> (*defaults)(kernels::Operands operands);
  plan::Costs (*costs)(const plan::Problem& problem, const kernels::Config& config);
  /// The list for a batch in one launch. Without one, that takes the defaults that need no cluster.
  std::vector<kernels::Config> (*grouped)(kernels::Operands operands) = nullptr;
};

/// Of a layout that runs on the shared sm80 and sm90 kernels, and so has tile shapes to name, list and tune.
struct TiledOps {
  KernelOps sm80;
  KernelOps sm90;
  /// The best sm90 config for this block that keeps the rules. If none does, the least demanding one, whose broken rule
  /// is then the block's own.
  kernels::Config (*fit)(kernels::Operands operands, TileShape block, std::optional<int> stages,
                         bool cluster_reduction);
  kernels::BrokenRule (*broken_rule)(const kernels::Config& config);

  /// As PackedWeight::expand(), for a matrix that is not empty.
  void (*expand)(const PackedTiles& packed, void* dense, Stream stream);
  /// Into new memory. It returns when that is written.
  PackedTiles (*copy)(const PackedTiles& packed, Device device, const Allocator& allocator, Stream stream);

  /// Whether its kernels take a batch in one launch.
  bool takes_groups = true;

  // Only where the time depends on the mask:
  /// The classes of masks that share a tuning record, in words.
  std::string (*mask_class)(const plan::Problem& problem, double sparsity) = nullptr;
  /// Problem::tile_offsets for an even mask.
  std::vector<std::uint64_t> (*even_offsets)(const plan::LayoutProblem& problem) = nullptr;

  // Only for the layout of bare buffers, whose size no value changes:
  TileIndex (*bare_index)(DType dtype, std::int64_t rows, std::int64_t columns) = nullptr;
  /// Only queues the work, as sievemm::pack_bare() says.
  void (*pack_bare)(const TensorView& dense, void* tiles, Stream stream) = nullptr;
  BareCheck (*bare_check)(const TileIndex& index, Device device) = nullptr;

  // Only for quantised weights:
  /// As PackedWeight::quantized().
  Matrix (*unpack)(const PackedTiles& packed) = nullptr;
  /// For Scales::in_f64, which no Config serves.
  std::unique_ptr<PlannedKernel> (*plan_in_f64)(const PackedTiles& packed) = nullptr;
  KernelSource (*source_in_f64)(kernels::Operands operands) = nullptr;
};

/// A random mask, as `sievemm bench` draws it.
struct Mask {
  double sparsity = 0;
  bool is_two_of_four = false;
  double strays = 0;  ///< the share of its tiles that violate that pattern all the same
};

struct LayoutOps {
  Layout layout;
  std::string_view name;    ///< as users spell it
  std::string_view folder;  ///< in cuda/layouts; also its enumerator, and the start of its sm90 kernel's name

  /// What follows "The GPU's ... layout" in a refusal, or for quantised weights "A GPU", with a remedy. Empty if it has
  /// a kernel for such weights.
  std::string (*why_unsupported)(DType dtype, Precision precision);
  /// Whether Layout::automatic weighs it for such matrices.
  bool (*suits)(const plan::LayoutProblem& problem);
  /// What each element of so many bits takes at least, be it zero.
  int (*min_bits)(int element_bits);

  // Estimates for one of the problem's matrices, with its nonzeros spread evenly.
  double (*bytes)(const plan::LayoutProblem& problem);
  /// In the best way, and comparable with other layouts'. It takes a bounded time, whatever the sizes.
  double (*us)(const plan::LayoutProblem& problem, std::int64_t tokens);
  /// Each that GpuWeight::ways() would give.
  std::vector<plan::WayEstimate> (*ways)(const plan::LayoutProblem& problem, std::int64_t tokens);
  /// The numbers behind those times.
  std::span<const plan::Rate> rates;
  /// What it is meant for, on which `sievemm fit` times it.
  std::span<const Mask> typical_masks;

  /// For gpu::pack(), which has checked the matrix.
  std::unique_ptr<PackedWeight> (*pack)(const Matrix& matrix, Device device, const WeightOptions& options);
  /// From what PackedWeight::save() wrote, on the archive's device.
  std::unique_ptr<PackedWeight> (*restore)(Archive& archive, const WeightOptions& options);
  /// Its kernels that no Config names: a tiled layout's packers and expanders, or any other's products.
  std::vector<KernelSource> (*kernels)(DType dtype);

  const TiledOps* tiled;  ///< null if it has a kernel of its own
  /// Its record for quantised weights, if it has one. That has the same `layout` and `name`, and no rates or masks: its
  /// rates are among these.
  const LayoutOps* quantized = nullptr;
};

/// In the order in which users are offered them.
std::span<const LayoutOps* const> all_layouts();

/// For any layout but Layout::automatic.
const LayoutOps& ops_of(Layout layout);

/// Its record for such weights, which it must take.
const LayoutOps& ops_of(Layout layout, const kernels::Quantization& quantization);

/// Why the layout takes no such codes on any device, with a remedy. Empty if it takes them.
std::string why_no_codes(Layout layout, int bits);

/// These throw InputError for a layout that has no tile shapes.
void require_tiled(Layout layout);
const TiledOps& tiled_ops_of(Layout layout, const kernels::Quantization& quantization = {});
inline const TiledOps& tiled_ops_of(const kernels::Operands& operands) {
  return tiled_ops_of(operands.layout, operands.quantization);
}

inline bool takes_groups(Layout layout) {
  return ops_of(layout).tiled != nullptr && ops_of(layout).tiled->takes_groups;
}

/// The layouts' names, such as "dense|bitmap".
std::string layout_names(std::string_view separator, bool only_tiled = false);

/// Packs a matrix, in any form and on any device, into a GPU's memory. It returns when that is written, because kernels
/// read it without waiting for the launch ahead of them. Null if the matrix violates a pattern that the layout needs.
std::unique_ptr<PackedWeight> pack(Layout layout, const Matrix& matrix, Device device, const WeightOptions& options);

/// A LayoutOps::why_unsupported.
std::string takes_16_bit_floats(DType dtype, Precision precision);

// For the records of layouts that have no such limit.
// NOLINTNEXTLINE(modernize-use-string-view): the record fixes its type
inline std::string takes_every_type(DType /*dtype*/, Precision /*precision*/) { return {}; }
inline bool suits_every_mask(const plan::LayoutProblem& /*problem*/) { return true; }

}  // namespace sievemm::gpu
