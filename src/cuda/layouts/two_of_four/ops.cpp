#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/layouts/quantized/ops.hpp"
#include "cuda/layouts/two_of_four/packer.hpp"
#include "cuda/layouts/two_of_four/rates.hpp"
#include "cuda/layouts/two_of_four/tile.hpp"
#include "cuda/plan/sm80.hpp"
#include "cuda/plan/staged.hpp"

namespace sievemm::gpu {
namespace two_of_four_layout {
namespace {

using plan::staged::For;

// clang-format off
constexpr std::array kSm90Defaults = std::to_array<plan::staged::Default>({
    // M    N  atoms  stages  staged  tiles  multicast  per SM  cluster
    {128,   8,     2,      4,      0,     1,         1,      2,  false},
    { 64,   8,     4,      4,      0,     1,         1,      2,   true},
    {128,  16,     2,      4,      0,     1,         1,      2,  false},
    { 64,  16,     4,      3,      0,     1,         1,      2,   true},
    {128,  32,     2,      4,      0,     1,         1,      2,  false},
    { 64,  32,     2,      5,      0,     1,         1,      2,   true},
    {128,  64,     2,      3,      0,     1,         1,      2,  false},
    { 64,  64,     2,      4,      0,     1,         1,      2,   true},
    {128, 128,     2,      3,    128,     1,         1,      1,  false},
    {128, 128,     2,      4,      0,     1,         1,      1,   true},
    {256, 128,     2,      3,     32,     2,         2,      1,  false, For::promoted},
    {128, 160,     2,      3,      0,     1,         1,      1,   true},
    {128, 160,     2,      3,    160,     1,         2,      1,  false, For::promoted},
    {256, 160,     1,      5,    160,     2,         2,      1,  false, For::unpromoted},
    {256, 192,     1,      4,     96,     2,         2,      1,  false, For::unpromoted},
    {128, 224,     1,      5,    112,     1,         2,      1,  false, For::unpromoted},
    {128, 256,     1,      5,     64,     1,         2,      1,  false, For::unpromoted},
});

constexpr std::array kSm90Grouped = std::to_array<plan::staged::Default>({
    // M    N  atoms  stages  staged  tiles  multicast  per SM  cluster
    {128,   8,     2,      4,      0,     1,         1,      2,  false},
    {128,  16,     2,      4,      0,     1,         1,      2,  false},
    {128,  32,     2,      4,      0,     1,         1,      2,  false},
    {128,  64,     2,      3,      0,     1,         1,      2,  false},
    {128, 128,     2,      3,    128,     1,         1,      1,  false},
    {128, 192,     1,      6,     64,     1,         1,      1,  false, For::unpromoted},
    {128, 256,     1,      5,     64,     1,         1,      1,  false, For::unpromoted},
});

constexpr std::array kSm80Defaults = std::to_array<plan::sm80::Default>({
    //    block            warp       stages  per SM
    {{ 64,   8, 256}, {16,  8, 256},      4,      2},
    {{ 64,  16, 256}, {16, 16, 256},      3,      2},
    {{128,  32, 128}, {32, 32, 128},      3,      2},
    {{128,  64, 128}, {64, 32, 128},      4,      1},
    {{128, 128, 128}, {64, 32, 128},      3,      1},
});
// clang-format on

std::vector<kernels::Config> sm80_defaults(kernels::Operands operands) {
  return plan::sm80::configs_of(operands, kSm80Defaults);
}

std::vector<kernels::Config> sm90_defaults(kernels::Operands operands) {
  return plan::staged::configs_of(operands, kSm90Defaults);
}

std::vector<kernels::Config> sm90_grouped(kernels::Operands operands) {
  return plan::staged::configs_of(operands, kSm90Grouped);
}

plan::Costs sm90_costs(const plan::Problem& problem, const kernels::Config& config) {
  return plan::staged::costs(problem, config, problem.rates_of(Layout::two_of_four));
}

std::string why_unsupported(DType dtype, Precision precision) {
  if (dtype != DType::f32 || precision == Precision::tf32) return {};
  return fmt::format("takes f32 only as tf32 ({}). For all of f32's bits, choose the layout auto.",
                     option("precision", "tf32"));
}

double bytes(const plan::LayoutProblem& problem) {
  using namespace kernels::two_of_four;
  const double strips = std::ceil(static_cast<double>(problem.rows) / 16);
  const double pieces = std::ceil(static_cast<double>(problem.columns) * problem.element_bytes() / kPieceBytes);
  return strips * 16 * std::max(pieces, 1.0) * kKeptBytes +
         problem.tiles(kernels::kSwizzleBytes) * metadata_bytes(problem.element_bytes());
}

std::unique_ptr<PackedWeight> pack(const Matrix& matrix, Device device, const WeightOptions& options) {
  using namespace two_of_four_packer;
  // A stored sparse form can be far smaller than its 2:4 tiles, which are then not worth making just to find out.
  const bool is_dense = std::holds_alternative<DenseForm>(matrix.form());
  if (!is_dense && !sievemm::check(matrix, pattern_for(matrix.dtype())).ok()) return nullptr;
  require_room(matrix, packed_bytes(matrix), device);
  const std::optional<PackedTiles> packed =
      matrix.device().is_cuda() ? pack_on_gpu(values_on_gpu(matrix), allocator_of(options), options.stream)
                                : pack_on_host(matrix);
  return packed ? std::make_unique<TiledWeight>(*packed, device, options) : nullptr;
}

constexpr std::array kTypicalMasks = std::to_array<Mask>({{0.5, true}});

constexpr TiledOps kTiled{
    .sm80 = {sm80_defaults, plan::sm80::costs},
    .sm90 = {sm90_defaults, sm90_costs, sm90_grouped},
    .fit = plan::staged::fit,
    .broken_rule = plan::staged::broken_rule,
    .expand = two_of_four_packer::expand,
    .copy = copy_tiles,
    .bare_index = two_of_four_packer::index_of,
    .pack_bare = two_of_four_packer::queue_packing,
    .bare_check = two_of_four_packer::bare_check,
};

constexpr LayoutOps kOps{
    .layout = Layout::two_of_four,
    .name = "2:4",
    .folder = "two_of_four",
    .why_unsupported = why_unsupported,
    .suits = [](const plan::LayoutProblem& problem) { return problem.violating_share == 0; },
    .min_bits = [](int element_bits) { return element_bits / 2; },
    .bytes = bytes,
    .us = plan::tiled_us<Layout::two_of_four>,
    .ways = plan::tiled_ways<Layout::two_of_four>,
    .rates = kRates,
    .typical_masks = kTypicalMasks,
    .pack = pack,
    .restore = restore_tiles,
    .kernels = two_of_four_packer::sources,
    .tiled = &kTiled,
    .quantized = &kQuantizedTwoOfFourOps,
};

}  // namespace
}  // namespace two_of_four_layout

extern const LayoutOps kTwoOfFourOps = two_of_four_layout::kOps;

}  // namespace sievemm::gpu
