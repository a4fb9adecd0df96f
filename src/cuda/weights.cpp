#include "cuda/weights.hpp"

#include "core/fail.hpp"
#include "core/log.hpp"
#include "core/placement.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/bitmap/packer.hpp"
#include "cuda/layouts/dense/packer.hpp"
#include "cuda/layouts/gather/weight.hpp"
#include "cuda/layouts/split/packer.hpp"
#include "cuda/layouts/two_of_four/packer.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/tensor_map.hpp"
#include "sievemm/forms.hpp"

namespace sievemm::gpu {
namespace {

void require_coordinates(const Matrix& matrix) {
  if (matrix.rows() > kLargestDimension || matrix.columns() > kLargestDimension) {
    refuse("W is {}x{}, but on a GPU neither size can pass {}. Split the matrix.", matrix.rows(), matrix.columns(),
           kLargestDimension);
  }
}

void require_room(const Matrix& matrix, std::int64_t bytes, Device device) {
  if (bytes > properties(device).memory_bytes) {
    refuse("Packed, a {}x{} matrix takes at least {} bytes, and {} has {}. Split the matrix.", matrix.rows(),
           matrix.columns(), bytes, name(device), properties(device).memory_bytes);
  }
}

/// Only the dense form can be on a GPU.
const ConstTensor& gpu_values(const Matrix& matrix) {
  const ConstTensor& dense = std::get<DenseForm>(matrix.form()).values;
  require_aligned(dense, "W");
  return dense;
}

}  // namespace

std::unique_ptr<PackedWeight> pack_bitmap(const Matrix& matrix, Device device, const WeightOptions& options) {
  using namespace bitmap_packer;
  require_coordinates(matrix);
  require_room(matrix, min_bytes(matrix), device);
  return std::make_unique<TiledWeight>(matrix.device().is_cuda()
                                           ? pack_on_gpu(gpu_values(matrix), allocator_of(options), options.stream)
                                           : pack_on_host(matrix),
                                       device, options);
}

std::unique_ptr<PackedWeight> pack_gather(const Matrix& matrix, Device device, const WeightOptions& options) {
  require_coordinates(matrix);
  return std::make_unique<GatherWeight>(
      GatherRows(matrix.device().is_cuda() ? gpu_values(matrix) : matrix, options.stream), matrix.dtype(), device,
      options);
}

std::unique_ptr<PackedWeight> pack_two_of_four(const Matrix& matrix, Device device, const WeightOptions& options) {
  using namespace two_of_four_packer;
  require_coordinates(matrix);
  // A stored sparse form can be far smaller than its 2:4 tiles, which are then not worth making just to find out.
  const bool is_dense = std::holds_alternative<DenseForm>(matrix.form());
  if (!is_dense && !sievemm::check(matrix, pattern_for(matrix.dtype())).ok()) return nullptr;
  require_room(matrix, packed_bytes(matrix), device);
  const std::optional<PackedTiles> packed = matrix.device().is_cuda()
                                                ? pack_on_gpu(gpu_values(matrix), allocator_of(options), options.stream)
                                                : pack_on_host(matrix);
  return packed ? std::make_unique<TiledWeight>(*packed, device, options) : nullptr;
}

std::unique_ptr<PackedWeight> pack_split(const Matrix& matrix, Device device, const WeightOptions& options) {
  using namespace split_packer;
  require_coordinates(matrix);
  require_room(matrix, two_of_four_packer::packed_bytes(matrix), device);
  const PackedTiles packed = matrix.device().is_cuda()
                                 ? pack_on_gpu(gpu_values(matrix), allocator_of(options), options.stream)
                                 : pack_on_host(matrix);
  log_info("{} of {} tiles break the pattern", violating_tiles(*packed.index), packed.index->tiles());
  return std::make_unique<TiledWeight>(packed, device, options);
}

std::unique_ptr<PackedWeight> pack_dense(const Matrix& matrix, Device device, const WeightOptions& options,
                                         bool may_borrow) {
  using namespace dense_packer;
  require_coordinates(matrix);
  require_room(matrix, packed_bytes(matrix), device);
  const ConstTensor dense = matrix.device().is_cuda() ? gpu_values(matrix) : to_dense(matrix);
  if (may_borrow && is_usable(dense, device)) {
    return std::make_unique<TiledWeight>(borrow(dense, options.stream), device, options);
  }
  if (may_borrow && dense.device == device) {
    log_info("W is copied: its rows are not contiguous, or don't start at multiples of {} bytes", kMapAlignment);
  }
  return std::make_unique<TiledWeight>(copy_into_rows(dense, device, allocator_of(options), options.stream), device,
                                       options);
}

}  // namespace sievemm::gpu
