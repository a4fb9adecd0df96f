#include "cuda/layouts/quantized/ops.hpp"

#include <array>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/bitmap/masks.hpp"
#include "cuda/layouts/bitmap/sm90_planning.hpp"
#include "cuda/layouts/quantized/in_f64.hpp"
#include "cuda/layouts/quantized/packer.hpp"
#include "cuda/layouts/quantized/sm90_planning.hpp"
#include "cuda/layouts/quantized/tile.hpp"
#include "cuda/layouts/quantized/unpacker.hpp"
#include "cuda/plan/sm80.hpp"

namespace sievemm::gpu {
namespace quantized_layout {
namespace {

// clang-format off
// A warp is as wide as it can be, since each converts its rows for itself.
constexpr std::array kSm80Defaults = std::to_array<plan::sm80::Default>({
    //    block            warp       stages  per SM
    {{ 64,   8, 512}, {16,   8, 256},     3,      2},
    {{ 64,  16, 512}, {16,  16, 256},     3,      2},
    {{128,  32, 256}, {16,  32, 256},     3,      2},
    {{128,  64, 256}, {16,  64, 256},     2,      1},
    {{128, 128, 256}, {16, 128, 256},     2,      1},
});
constexpr std::array kSm80BitmapDefaults = std::to_array<plan::sm80::Default>({
    {{ 64,   8, 512}, {16,   8, 512},     2,      2},
    {{ 64,  16, 256}, {16,  16, 256},     2,      2},
    {{ 64,  32, 256}, {16,  32, 256},     2,      2},
    {{ 64,  64, 256}, {16,  64, 256},     2,      1},
});
// clang-format on

/// Some codes and their scales take so much room that the widest block no longer fits every GPU.
std::vector<kernels::Config> sm80_defaults(kernels::Operands operands) {
  std::vector<kernels::Config> configs = operands.is_expanded() ? plan::sm80::configs_of(operands, kSm80BitmapDefaults)
                                                                : plan::sm80::configs_of(operands, kSm80Defaults);
  std::erase_if(configs, [](const kernels::Config& config) {
    return kernels::Sm80Config{config}.shared_bytes() > plan::Target::kMinSharedBytes;
  });
  return configs;
}

std::string why_unsupported(DType dtype, Precision /*precision*/) {
  if (dtype == DType::f16 || dtype == DType::bf16) return {};
  return fmt::format("multiplies quantised weights by f16 or bf16, not {}. Choose one of those ({}), or use the CPU.",
                     name(dtype), option("dtype", "bf16"));
}

template <Layout kLayout>
double bytes(const plan::LayoutProblem& problem) {
  const kernels::Quantization how = problem.operands(kLayout).quantization;
  const kernels::quantized::Format format{kLayout, how};
  const double table_rows = how.scales == kernels::Scales::in_tile ? 0 : problem.rows * problem.groups_across;
  const double table = table_rows * (bytes_of(how.scale_type) + (how.has_zero_points ? 1 : 0));
  if (format.is_bitmap()) return table + bitmap_layout::bytes(problem);
  return table + problem.tiles(format.columns() * problem.element_bytes()) * format.fixed_bytes();
}

template <Layout kLayout>
double us(const plan::LayoutProblem& problem, std::int64_t tokens) {
  const kernels::Operands operands = problem.operands(kLayout);
  if (operands.quantization.scales == kernels::Scales::in_f64) return in_f64_us(problem, tokens);
  constexpr double kSortingUs = 1.5;  // for the copy of X
  const bool sorts = problem.sorts_columns && !operands.is_sparse();
  const double correction = plan::correction(problem.rates_of(kLayout).prefixed(kRatePrefix), tokens);
  return plan::tiled_us(problem, kLayout, tokens, correction) + (sorts ? kSortingUs : 0);
}

template <Layout kLayout>
std::unique_ptr<PackedWeight> pack(const Matrix& matrix, Device device, const WeightOptions& options) {
  require_room(matrix, byte_size(DType::u8, std::get<QuantizedForm>(matrix.form()).values.size()), device);
  const std::optional<PackedTiles> packed = pack_codes(matrix, kLayout, device, allocator_of(options), options.stream);
  return packed ? std::make_unique<TiledWeight>(*packed, device, options) : nullptr;
}

constexpr TiledOps kTiled{
    .sm80 = {sm80_defaults, plan::sm80::costs},
    .sm90 = {sm90::defaults, sm90::costs, sm90::grouped},
    .fit = sm90::fit,
    .broken_rule = sm90::broken_rule,
    .expand = expand_codes,
    .copy = copy_tiles,
    .unpack = unpack_codes,
    .plan_in_f64 = plan_in_f64,
    .source_in_f64 = source_in_f64,
};

constexpr TiledOps kTiledBitmap = [] {
  TiledOps ops = kTiled;
  ops.sm90 = {sm90::bitmap_defaults, sm90::costs};
  ops.fit = bitmap_layout::sm90::fit;
  ops.broken_rule = bitmap_layout::sm90::broken_rule;
  ops.mask_class = bitmap_layout::mask_class;
  ops.even_offsets = bitmap_layout::even_offsets;
  return ops;
}();

template <Layout kLayout>
constexpr LayoutOps record(std::string_view name, bool (*suits)(const plan::LayoutProblem&), const TiledOps& tiled) {
  return {.layout = kLayout,
          .name = name,
          .folder = "quantized",
          .why_unsupported = why_unsupported,
          .suits = suits,
          .min_bits = [](int /*element_bits*/) { return 1; },
          .bytes = bytes<kLayout>,
          .us = us<kLayout>,
          .ways = plan::tiled_ways<kLayout>,
          .rates = {},
          .typical_masks = {},
          .pack = pack<kLayout>,
          .restore = restore_tiles,
          .kernels = [](DType /*dtype*/) { return packer_sources(); },
          .tiled = &tiled};
}

bool has_pattern(const plan::LayoutProblem& problem) { return problem.violating_share == 0; }

}  // namespace
}  // namespace quantized_layout

constexpr LayoutOps kQuantizedDenseOps =
    quantized_layout::record<Layout::dense>("dense", suits_every_mask, quantized_layout::kTiled);
constexpr LayoutOps kQuantizedTwoOfFourOps =
    quantized_layout::record<Layout::two_of_four>("2:4", quantized_layout::has_pattern, quantized_layout::kTiled);
constexpr LayoutOps kQuantizedBitmapOps =
    quantized_layout::record<Layout::bitmap>("bitmap", suits_every_mask, quantized_layout::kTiledBitmap);

}  // namespace sievemm::gpu
