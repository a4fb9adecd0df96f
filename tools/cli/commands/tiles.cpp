#include "api/tiles.hpp"

#include <nlohmann/json.hpp>

#include "bench/report/json.hpp"
#include "cli/output/tiles_text.hpp"
#include "cli/quantization.hpp"
#include "cli/workloads/workload.hpp"
#include "core/fail.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/nearest.hpp"
#include "tune/catalogue.hpp"

namespace sievemm::cli {
namespace {

/// The first GPU that has a kernel, even if there is no compiler for it; else the CPU.
Device local_device() {
  for (const GpuInfo& gpu : cuda_info().gpus) {
    if (gpu.compute_capability >= plan::Target::kOldest) return gpu.device;
  }
  return cpu();
}

using bench::or_null;

Json tile_json(const std::optional<TileShape>& shape) { return shape ? Json(plan::spelled(*shape)) : Json(); }

Json tile_json(const Tile& tile) {
  const auto if_ok = [&](auto value) { return tile.ok() ? Json(value) : Json(); };
  return {{"block", tile_json(tile.block)},
          {"warp", tile_json(tile.warp)},
          {"warpgroup", tile_json(tile.warpgroup)},
          {"instruction", tile_json(tile.instruction)},
          {"stages", tile.stages},
          {"ok", tile.ok()},
          {"reason", or_null(tile.reason)},
          {"warnings", tile.warnings},
          {"default", tile.is_default},
          {"cluster", tile.in_cluster},
          {"warps", if_ok(tile.resources.warps)},
          {"registers", if_ok(tile.resources.registers)},
          {"shared_bytes", if_ok(tile.resources.shared_bytes)},
          {"blocks_per_sm", if_ok(tile.resources.blocks_per_sm)},
          {"occupancy", if_ok(tile.resources.occupancy)}};
}

Json tile_json(const PlanOptions& options) {
  return {{"block", tile_json(options.block)},
          {"warp", tile_json(options.warp)},
          {"instruction", tile_json(options.instruction)},
          {"stages", or_null(options.stages)},
          {"split_k", or_null(options.split_k)}};
}

template <class Item>
Json list_of_json(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(tile_json(item));
  return list;
}

class Tiles final : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = {
        {"--dtype", "TYPE", "The type of W and X, as for matmul; f16 unless given", into(types_, parse_operands)},
        {"--out-dtype", "TYPE", "The type of Y. A shape that runs does so with every one",
         into(out_dtype_, parse_dtype)},
        flag("--fast-accumulation", "Leave fp8 sums in the tensor cores, which takes fewer registers",
             fast_accumulation_),
        {"--arch", "sm_80", "The architecture; by default this machine's GPU's, or else sm_90",
         into(platform_, tune::parse_platform)},
        {"--layout", gpu::layout_names("|", true), "How W is arranged in memory; dense unless given",
         into(layout_, parse_layout)},
    };
    quantization_.add_options(all, false);
    add_shape_options(all, shape_);
    return all;
  }

  Status run(Report& report) override {
    const DType y_dtype = output_type(types_.operands, out_dtype_);
    const TileQuery query = make_query();
    const bool lists = plan::as_flags(shape_).empty();
    const TileCheck check = lists ? TileCheck{list_tiles(query)} : check_tiles(query, shape_);

    const std::string arch = fmt::format("sm_{}", query.compute_capability);
    const std::string_view dtype = type_name(query.dtype, query.precision);
    report.print(fmt::format("{} {} to {} on {}\n\n", name(query.layout), dtype, name(y_dtype), arch));
    report.print(text_of(check, lists));
    report.set_json({{"arch", arch},
                     {"dtype", dtype},
                     {"out_dtype", name(y_dtype)},
                     {"layout", name(query.layout)},
                     {"ok", check.ok()},
                     {"tiles", list_of_json(check.tiles)},
                     {"nearest", list_of_json(check.nearest)}});
    return check.ok() ? Status::success : Status::negative_verdict;
  }

 private:
  TileQuery make_query() const {
    TileQuery query{types_.operands, layout_ == Layout::automatic ? Layout::dense : layout_,
                    fast_accumulation_ ? Precision::fast_accumulation : types_.precision};
    query.quantization = quantization_.chosen();
    if (!platform_) return on_device(query, local_device());
    query.compute_capability = platform_->target.compute_capability;
    query.shared_bytes = platform_->target.shared_bytes;
    return query;
  }

  std::string text_of(const TileCheck& check, bool lists) const {
    if (!check.ok()) return refusal_text(check);
    if (shape_.block) return explanation(check.tiles);
    return tile_table(check.tiles) +
           (lists ? "\n* The planner may pick it unasked. Many other shapes run too: try one with --block and --warp.\n"
                  : "");
  }

  bench::Types types_;
  QuantizationFlags quantization_;
  Layout layout_ = Layout::dense;
  PlanOptions shape_;
  std::optional<DType> out_dtype_;
  std::optional<tune::Platform> platform_;
  bool fast_accumulation_ = false;
};

}  // namespace

std::unique_ptr<Command> tiles_command() { return std::make_unique<Tiles>(); }

}  // namespace sievemm::cli
