#include "cli/placement.hpp"

#include <algorithm>
#include <utility>

#include "api/capacity.hpp"
#include "api/support.hpp"
#include "api/tiles.hpp"
#include "cli/parse.hpp"
#include "cli/threads.hpp"
#include "core/fail.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/nearest.hpp"

namespace sievemm::cli {
namespace {

/// The first GPU that can run the product, else the CPU; and a sentence on why.
std::pair<Device, std::string> best_device(const Placement& wanted, DType dtype, Precision precision,
                                           std::span<const Matrix> w) {
  const Layout layout = wanted.layout;
  std::string objection = why_unusable(cuda(0));
  for (const GpuInfo& gpu : cuda_info().gpus) {
    objection = why_unusable(gpu.device);
    if (objection.empty()) objection = why_unsupported(gpu.device, dtype, layout, precision, wanted.quantization);
    if (objection.empty()) objection = why_better_on_cpu(w, layout, gpu.memory_bytes);
    if (objection.empty()) return {gpu.device, fmt::format("{} multiplies {}.", gpu.name, type_name(dtype, precision))};
  }
  return {cpu(), objection};
}

/// The planner picks among the tiles, so only what all of them have to be warned of is certain.
void note_warnings(const TileCheck& check, const Report& report) {
  const Tile& best = *std::ranges::min_element(check.tiles, {}, [](const Tile& tile) { return tile.warnings.size(); });
  for (const std::string& warning : best.warnings)
    report.note(fmt::format("warning: This shape runs badly on a GPU: {}.", warning));
}

}  // namespace

void require_usable(Device device) {
  if (const std::string why = why_unusable(device); !why.empty()) fail("Cannot use {}: {}", name(device), why);
}

DType output_type(DType operands, std::optional<DType> out_dtype) {
  const std::span<const DType> types = output_types(operands);
  if (types.empty()) throw InputError(why_unsupported(cpu(), operands));
  if (out_dtype && std::ranges::count(types, *out_dtype) == 0) {
    refuse("--out-dtype: With {} operands Y is {}, so it cannot be {}. Choose such a type, or another --dtype.",
           name(operands), one_of(types), name(*out_dtype));
  }
  return out_dtype.value_or(types.front());
}

void add_shape_options(std::vector<Option>& options, PlanOptions& plan) {
  options.insert(
      options.end(),
      {
          {"--block", "MxNxK", "A GPU thread block's tile: M along W's rows, N along the tokens",
           into(plan.block, parse_tile)},
          {"--warp", "MxNxK", "A warp's part of the block; selects the sm80 kernel", into(plan.warp, parse_tile)},
          {"--instruction", "MxNxK", "The sm80 kernel's multiply instruction; selects that kernel",
           into(plan.instruction, parse_tile)},
          {"--stages", "N", "Tiles in flight on a GPU", into(plan.stages, parse_positive)},
          {"--split-k", "N", "The parts that a GPU cuts each sum into", into(plan.split_k, parse_positive)},
      });
}

void Placement::add_options(std::vector<Option>& options) {
  options.insert(options.end(),
                 {
                     {"--device", "auto|cpu|cuda[:N]", "Where to multiply. auto takes a GPU that can, else the CPU",
                      into(device, parse_device)},
                     {"--layout", "auto|" + gpu::layout_names("|"),
                      "How W is arranged in memory. auto takes the fastest, by estimate", into(layout, parse_layout)},
                     threads_option(),
                 });
  add_shape_options(options, plan);
}

Device Placement::choose(DType dtype, const Report& report, Precision precision, std::span<const Matrix> w) const {
  const auto [chosen, reason] = device ? std::pair(*device, std::string()) : best_device(*this, dtype, precision, w);
  require_usable(chosen);
  if (const std::string why = why_unsupported(chosen, dtype, layout, precision, quantization); !why.empty())
    throw InputError(why);
  if (!device) report.note(fmt::format("Using {}: {}", name(chosen), reason));
  return chosen;
}

Layout Placement::layout_for_shape(Device chosen, DType dtype, Precision precision,
                                   const std::function<bool()>& has_pattern, const Report& report) const {
  const std::string flags = plan::as_flags(plan);
  if (flags.empty()) return layout;
  std::vector<Layout> layouts = layouts_to_try(cuda(), dtype, layout, precision);
  std::erase_if(layouts, [&](Layout one) {
    return quantization && !why_unsupported(cpu(), dtype, one, precision, quantization).empty();
  });
  if (layouts.size() > 1 && layouts.front() == Layout::two_of_four && !has_pattern()) layouts.erase(layouts.begin());
  std::optional<TileCheck> usual;
  for (const Layout one : layouts) {
    const TileCheck check = check_tiles_on(
        chosen, {.dtype = dtype, .layout = one, .precision = precision, .quantization = quantization}, plan);
    if (!check.ok()) {
      if (!usual) usual = check;
      continue;
    }
    if (usual) {
      report.note(fmt::format("Using the layout {}, as {} can't run this shape: {}.", name(one), name(layouts.front()),
                              usual->tiles.front().reason));
    }
    note_warnings(check, report);
    if (!chosen.is_cuda()) report.note(fmt::format("The CPU has no tiles, and ignores {}.", flags));
    return usual || chosen.is_cuda() ? one : layout;
  }
  throw InputError(usual.value().refusal);
}

}  // namespace sievemm::cli
