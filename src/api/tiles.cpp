#include "api/tiles.hpp"

#include <algorithm>

#include "api/support.hpp"
#include "core/fail.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/nearest.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/sm80.hpp"
#include "cuda/plan/types.hpp"

namespace sievemm {
namespace {

using kernels::Config;

TileShape shape_of(kernels::Extents extents) { return {extents.m, extents.n, extents.k}; }

kernels::Operands operands_of(const TileQuery& query) {
  const Layout layout = query.layout == Layout::automatic ? Layout::dense : query.layout;
  gpu::require_tiled(layout);
  const std::string why = why_unsupported(cuda(), query.dtype, layout, query.precision, query.quantization);
  if (!why.empty()) throw InputError(why);
  const DType dtype = operand_type(query.dtype);
  return gpu::kernel_operands(layout, dtype, dtype, query.precision, gpu::quantization_of(query.quantization, dtype));
}

plan::Target target_for(const TileQuery& query) {
  if (query.compute_capability < plan::Target::kOldest) {
    refuse("There is no kernel for sm_{}. Choose sm_{} or later.", query.compute_capability, plan::Target::kOldest);
  }
  plan::Target target = plan::target_of(query.compute_capability);
  target.shared_bytes = std::min(target.shared_bytes, query.shared_bytes.value_or(target.shared_bytes));
  return target;
}

TileResources resources_of(const Config& config, const plan::Target& target) {
  TileResources resources{.warps = config.threads() / kernels::kWarpThreads};
  if (const kernels::Sm80Config warp{config}; config.is_sm80()) {
    resources.registers = std::min(warp.registers_needed(), warp.register_limit());
    resources.shared_bytes = warp.shared_bytes();
    resources.blocks_per_sm = plan::sm80::resident_blocks(config, target);
  } else {
    resources.registers = config.consumer_registers();
    resources.shared_bytes = config.shared_bytes();
    resources.blocks_per_sm = config.blocks_per_sm;
  }
  resources.occupancy = static_cast<double>(resources.blocks_per_sm * resources.warps) / target.resident_warps;
  return resources;
}

std::vector<std::string> warnings_for(const Config& config) {
  std::vector<std::string> warnings;
  if (!config.is_sm80()) return warnings;
  if (config.consumer_warps() == 1) {
    warnings.emplace_back("the block has one warp, so nothing in it works while that warp waits");
  }
  if (const kernels::Sm80Config warp{config}; warp.spills()) {
    warnings.push_back(fmt::format("a thread needs about {} registers and can have {}, so the rest may spill to memory",
                                   warp.registers_needed(), warp.register_limit()));
  }
  return warnings;
}

/// All that makes sense even for a config that breaks a rule.
Tile shapes_of(const Config& config) {
  Tile tile{.block = {config.rows, config.tokens, config.columns},
            .instruction = {kernels::kWarpgroupRows, config.tokens, kernels::longest_instruction(config.operands)},
            .stages = config.stages};
  if (config.is_sm80()) {
    tile.warp = shape_of(config.warp);
    tile.instruction = shape_of(config.instruction);
  }
  return tile;
}

Tile allowed_tile(const Config& config, const plan::Target& target) {
  Tile tile = shapes_of(config);
  if (!config.is_sm80()) {
    tile.warpgroup = {config.rows / config.row_groups(), config.tokens, config.columns / config.column_groups};
  }
  tile.in_cluster = config.cluster_reduction;
  tile.is_default = std::ranges::count(plan::configs_asked_for(config.operands, {}, target), config) > 0;
  tile.resources = resources_of(config, target);
  tile.warnings = warnings_for(config);
  return tile;
}

}  // namespace

TileCheck check_tiles(const TileQuery& query, const PlanOptions& options) {
  const kernels::Operands operands = operands_of(query);
  const plan::Target target = target_for(query);
  const plan::Screening screening = plan::screen(operands, options, target);
  TileCheck check;
  for (const Config& config : screening.kept) check.tiles.push_back(allowed_tile(config, target));
  if (!check.tiles.empty()) return check;
  check.tiles = {shapes_of(screening.refused)};
  check.tiles[0].reason = screening.rule;
  check.nearest = plan::nearest_allowed(operands, options, target);
  check.refusal = plan::refusal(screening, check.nearest, target);
  return check;
}

std::vector<Tile> list_tiles(const TileQuery& query) {
  const kernels::Operands operands = operands_of(query);
  const plan::Target target = target_for(query);
  std::vector<Tile> tiles;
  if (!plan::takes_sm80_kernel(operands, {}, target)) tiles = check_tiles(query, {}).tiles;
  const std::vector<Config> defaults = plan::sm80::defaults(operands);
  for (const Config& config : defaults) tiles.push_back(allowed_tile(config, target));
  for (int m = 32; m <= 256; m *= 2) {
    for (int n = 16; n <= 256; n *= 2) {
      const TileShape block{m, n, defaults.back().columns};
      if (std::ranges::any_of(tiles, [&](const Tile& tile) { return tile.warp && tile.block == block; })) continue;
      const Config config = plan::sm80::fit(operands, target, block, {});
      if (plan::broken_rule(config, target).empty() && warnings_for(config).empty()) {
        tiles.push_back(allowed_tile(config, target));
      }
    }
  }
  return tiles;
}

TileQuery on_device(TileQuery query, Device device) {
  const plan::Target target = device.is_cuda() ? gpu::target_of(device) : plan::Target{};
  query.compute_capability = target.compute_capability;
  query.shared_bytes = target.shared_bytes;
  return query;
}

TileCheck check_tiles_on(Device device, TileQuery query, PlanOptions options) {
  if (!device.is_cuda()) options.split_k.reset();
  if (query.layout != Layout::automatic) gpu::require_tiled(query.layout);
  if (query.quantization && query.dtype == DType::f32) query.dtype = DType::bf16;
  if (!why_unsupported(cuda(), query.dtype, query.layout, query.precision).empty()) query.layout = Layout::dense;
  return check_tiles(on_device(query, device), options);
}

}  // namespace sievemm
