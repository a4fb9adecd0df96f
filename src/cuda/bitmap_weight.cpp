#include "cuda/bitmap_weight.hpp"

#include "core/fail.hpp"
#include "core/placement.hpp"
#include "cuda/allocation.hpp"
#include "cuda/bitmap_launcher.hpp"
#include "cuda/driver.hpp"
#include "plan/planner.hpp"

namespace sievemm::gpu {
namespace {

/// The copy engine takes 32-bit coordinates, and a block may overhang the matrix.
constexpr std::int64_t kLargestDimension = (std::int64_t{1} << 31) - 1024;

void require_room(const Matrix& matrix, Device device) {
  if (matrix.rows() > kLargestDimension || matrix.columns() > kLargestDimension) {
    refuse("W is {}x{}, but on a GPU neither size can pass {}. Split the matrix.", matrix.rows(), matrix.columns(),
           kLargestDimension);
  }
  const std::int64_t fewest_bytes = tile_count(matrix.rows(), matrix.columns()) * kernels::bitmap::kEmptyTileBytes;
  if (fewest_bytes > properties(device).memory_bytes) {
    refuse("The bitmap of a {}x{} matrix takes {} bytes before its values, and {} has {}. Split the matrix.",
           matrix.rows(), matrix.columns(), fewest_bytes, name(device), properties(device).memory_bytes);
  }
}

}  // namespace

BitmapWeight::BitmapWeight(const Matrix& matrix, Device device, const WeightOptions& options)
    : dtype_(matrix.dtype()), device_(device), allocator_(options.allocator ? options.allocator : allocate) {
  require_room(matrix, device);
  const Device source = matrix.device();
  if (source.is_cuda()) {
    const TensorView& dense = std::get<DenseForm>(matrix.form()).values;
    require_aligned(dense, "W");
    packed_ = pack_on_gpu(dense, allocator_, options.stream);
  } else {
    packed_ = pack_on_host(matrix);
  }
  if (source != device) copy_from(source, options.stream);
}

void BitmapWeight::copy_from(Device source, Stream stream) {
  const std::shared_ptr<void> memory = allocator_(bytes(), device_);
  copy({packed_.memory.get(), DType::u8, {bytes()}, source}, {memory.get(), DType::u8, {bytes()}, device_}, stream);
  packed_.memory = memory;
}

std::unique_ptr<PackedWeight> BitmapWeight::clone() const {
  auto twin = std::make_unique<BitmapWeight>(*this);
  twin->copy_from(device_, nullptr);
  return twin;
}

plan::Problem BitmapWeight::problem(std::int64_t tokens) const {
  const GpuInfo& info = properties(device_);
  return {.rows = packed_.index->rows,
          .columns = packed_.index->columns,
          .tokens = tokens,
          .tile_offsets = packed_.index->offsets,
          .multiprocessors = info.multiprocessors,
          .peak_bytes_per_us = static_cast<double>(info.peak_bytes_per_second) / 1e6};
}

std::unique_ptr<PlannedKernel> BitmapWeight::plan(const PlanOptions& options) const {
  if (options.tokens > kLargestDimension) {
    refuse("A plan for {} tokens is past the GPU's limit of {}. Multiply in batches.", options.tokens,
           kLargestDimension);
  }
  const std::int64_t tokens = std::max<std::int64_t>(options.tokens, 1);
  return std::make_unique<BitmapLauncher>(*this, plan::choose(problem(tokens), options), tokens,
                                          options.overlap_launches);
}

}  // namespace sievemm::gpu
