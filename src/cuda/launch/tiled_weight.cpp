#include "cuda/launch/tiled_weight.hpp"

#include "core/fail.hpp"
#include "cuda/jit/precompiled.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/launch/flags.hpp"
#include "cuda/launch/launcher.hpp"
#include "cuda/layouts/bitmap/packer.hpp"
#include "cuda/layouts/dense/packer.hpp"
#include "cuda/layouts/split/packer.hpp"
#include "cuda/layouts/two_of_four/packer.hpp"
#include "cuda/plan/types.hpp"
#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {

void require_plannable(std::int64_t tokens) {
  if (tokens > kLargestDimension) {
    refuse("A plan for {} tokens is past the GPU's limit of {}. Multiply in batches.", tokens, kLargestDimension);
  }
}

Allocator allocator_of(const WeightOptions& options) { return options.allocator ? options.allocator : allocate; }

TiledWeight::TiledWeight(PackedTiles packed, Device device, const WeightOptions& options)
    : packed_(std::move(packed)), precision_(options.precision), allocator_(allocator_of(options)) {
  if (packed_.device != device) copy_into_new_memory(device, options.stream);
}

void TiledWeight::copy_into_new_memory(Device device, Stream stream) {
  if (packed_.index->family == kernels::Family::dense) {
    packed_ = dense_packer::copy_into_rows(dense_packer::view_of(packed_), device, allocator_, stream);
    return;
  }
  const std::shared_ptr<void> memory = allocator_(bytes(), device);
  copy({packed_.memory.get(), DType::u8, {bytes()}, packed_.device}, {memory.get(), DType::u8, {bytes()}, device},
       stream);
  packed_ = {packed_.index, memory, device};
}

std::unique_ptr<PackedWeight> TiledWeight::clone() const {
  auto twin = std::make_unique<TiledWeight>(*this);
  twin->copy_into_new_memory(device(), nullptr);
  return twin;
}

void TiledWeight::expand(void* dense, Stream stream) const {
  if (packed_.index->rows == 0 || packed_.index->columns == 0) return;
  switch (packed_.index->family) {
    case kernels::Family::bitmap: return bitmap_packer::expand(packed_, dense, stream);
    case kernels::Family::two_of_four: return two_of_four_packer::expand(packed_, dense, stream);
    case kernels::Family::split: return split_packer::expand(packed_, dense, stream);
    case kernels::Family::dense: return dense_packer::expand(packed_, dense, stream);
  }
}

plan::Problem TiledWeight::problem(std::int64_t tokens, DType x_dtype) const {
  const TileIndex& index = *packed_.index;
  const GpuInfo& info = properties(device());
  return {.operands = kernel_operands(index.family, index.dtype, x_dtype, precision_),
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

RecordKey TiledWeight::record_key(const plan::Problem& product) const {
  const double elements = std::max(static_cast<double>(product.rows) * static_cast<double>(product.columns), 1.0);
  return {properties(device()).name, product, 1 - static_cast<double>(nonzeros()) / elements};
}

std::unique_ptr<PlannedKernel> TiledWeight::launcher(const plan::Problem& product, const plan::Choice& choice,
                                                     bool overlap_launches) const {
  const std::jthread copier =
      Kernel::load_meanwhile(device(), StridedCopy::source(kernels::bytes_of(product.operands.x)));
  return std::make_unique<Launcher>(*this, product, choice, overlap_launches);
}

}  // namespace sievemm::gpu
