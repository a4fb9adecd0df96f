#include "cuda/launch/tiled_weight.hpp"

#include "core/archive.hpp"
#include "cuda/jit/precompiled.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/launch/flags.hpp"
#include "cuda/launch/launcher.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/planner.hpp"
#include "cuda/plan/types.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/tensor_map.hpp"

namespace sievemm::gpu {
namespace {

PackedTiles tiles_through(Archive& archive, TileIndex index, std::shared_ptr<const void> memory) {
  archive(index.layout, index.dtype, index.rows, index.columns, index.nonzeros, index.row_tiles, index.column_tiles,
          index.tiles_bytes, index.pitch, index.offsets, index.codes, index.kept);
  archive.block(memory, index.bytes());
  return {std::make_shared<const TileIndex>(std::move(index)), std::move(memory), archive.device()};
}

}  // namespace

std::unique_ptr<PackedWeight> restore_tiles(Archive& archive, const WeightOptions& options) {
  return std::make_unique<TiledWeight>(tiles_through(archive, {}, nullptr), archive.device(), options);
}

PackedTiles copy_tiles(const PackedTiles& packed, Device device, const Allocator& allocator, Stream stream) {
  const std::int64_t bytes = packed.index->bytes();
  const std::shared_ptr<void> memory = allocator(bytes, device);
  copy({packed.memory.get(), DType::u8, {bytes}, packed.device}, {memory.get(), DType::u8, {bytes}, device}, stream);
  return {packed.index, memory, device};
}

TiledWeight::TiledWeight(PackedTiles packed, Device device, const WeightOptions& options)
    : packed_(std::move(packed)), precision_(options.precision), allocator_(allocator_of(options)) {
  if (packed_.device != device) packed_ = ops().copy(packed_, device, allocator_, options.stream);
}

const TiledOps& TiledWeight::ops() const { return tiled_ops_of(packed_.index->layout, packed_.index->codes.how); }

std::unique_ptr<PackedWeight> TiledWeight::clone() const {
  auto twin = std::make_unique<TiledWeight>(*this);
  twin->packed_ = ops().copy(packed_, device(), allocator_, nullptr);
  return twin;
}

void TiledWeight::save(Archive& archive) const { tiles_through(archive, *packed_.index, packed_.memory); }

void TiledWeight::expand(void* dense, Stream stream) const {
  if (packed_.index->rows > 0 && packed_.index->columns > 0) ops().expand(packed_, dense, stream);
}

std::optional<Matrix> TiledWeight::quantized() const {
  return ops().unpack != nullptr ? std::optional(ops().unpack(packed_)) : std::nullopt;
}

kernels::RowMaps TiledWeight::maps(int box_rows) const {
  const TileIndex& index = *packed_.index;
  const int bytes = bit_width(index.dtype) / 8;
  const DeviceScope scope(device());
  return in_boxes(index.rows, box_rows, [&](int rows) {
    return map_in_strips({matrix().tiles, index.pitch / bytes}, bytes, index.rows,
                         std::max<std::int64_t>(index.columns, 1), rows);
  });
}

plan::Problem TiledWeight::problem(std::int64_t tokens, DType x_dtype) const {
  const TileIndex& index = *packed_.index;
  const GpuInfo& info = properties(device());
  return {.operands = kernel_operands(index.layout, index.dtype, x_dtype, precision_, index.codes.how),
          .rows = index.rows,
          .columns = index.columns,
          .tokens = tokens,
          .w_bytes = index.tiles_bytes,
          .tile_offsets = index.offsets,
          .multiprocessors = info.multiprocessors,
          .peak_bytes_per_us = static_cast<double>(info.peak_bytes_per_second) / 1e6,
          .target = target_of(device())};
}

std::unique_ptr<PlannedKernel> TiledWeight::plan(const PlanOptions& options) const {
  require_plannable(options.tokens);
  const plan::Problem product =
      problem(std::max<std::int64_t>(options.tokens, 1), options.x_dtype.value_or(packed_.index->dtype));
  try {
    return launcher(product, choose(record_key(product), options, TuningRecords::in_use()), options.overlap_launches);
  } catch (const MissingKernel& missing) {
    throw missing.with_flags(flags_for(product.operands) + flags_for(options));
  }
}

std::vector<Way> TiledWeight::ways(std::int64_t tokens) const {
  const DType dtype = packed_.index->dtype;
  std::vector<Way> all;
  for (const plan::Estimate& one : plan::worth_timing(problem(tokens, dtype))) {
    const auto load = [=](const GpuWeight& weight) {
      const auto& tiled = dynamic_cast<const TiledWeight&>(weight);
      return tiled.launcher(tiled.problem(tokens, dtype), one.choice, true);
    };
    all.push_back({{plan::way_name(one.choice), one.us}, load});
  }
  return all;
}

RecordKey TiledWeight::record_key(const plan::Problem& product) const {
  const double elements = std::max(static_cast<double>(product.rows) * static_cast<double>(product.columns), 1.0);
  return {properties(device()).name, product, 1 - static_cast<double>(nonzeros()) / elements};
}

std::unique_ptr<PlannedKernel> TiledWeight::launcher(const plan::Problem& product, const plan::Choice& choice,
                                                     bool overlap_launches) const {
  if (product.operands.quantization.scales == kernels::Scales::in_f64) return ops().plan_in_f64(packed_);
  const std::jthread copier =
      Kernel::load_meanwhile(device(), StridedCopy::source(kernels::bytes_of(product.operands.x)));
  return std::make_unique<Launcher>(*this, product, choice, overlap_launches);
}

}  // namespace sievemm::gpu
