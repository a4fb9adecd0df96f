#include "api/bare.hpp"

#include <algorithm>
#include <atomic>
#include <limits>

#include "api/batch.hpp"
#include "api/overlap.hpp"
#include "api/support.hpp"
#include "core/fail.hpp"
#include "core/placement.hpp"
#include "core/view.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/runtime/tensor_map.hpp"

namespace sievemm {
namespace {

const gpu::TiledOps& bare_ops() { return gpu::tiled_ops_of(Layout::two_of_four); }

std::int64_t matrices_in(const Shape& shape) { return shape.size() == 3 ? shape[0] : 1; }

/// Of one matrix.
gpu::TileIndex bare_index(DType dtype, const Shape& shape) {
  if (output_types(dtype).empty() || operand_type(dtype) != dtype) {
    refuse("A bare buffer holds f16, bf16, f32, e4m3, e5m2 or s8, not {}. Convert W.", name(dtype));
  }
  const auto fits = [](std::int64_t size) { return size >= 1 && size <= gpu::kLargestDimension; };
  if (shape.size() < 2 || shape.size() > 3 || !std::ranges::all_of(shape, fits) || matrices_in(shape) > kMaxBatch) {
    refuse("W is {}, but a bare buffer holds [m, k] or [batch, m, k], with 1 to {} matrices and sizes from 1 to {}.",
           to_string(shape), kMaxBatch, gpu::kLargestDimension);
  }
  const std::int64_t rows = shape[shape.size() - 2];
  // With its padding, a matrix takes less than 4 bytes for each of these.
  if ((rows + 64) * (shape.back() + 128) > std::numeric_limits<std::int64_t>::max() / 4 / matrices_in(shape)) {
    refuse("W is {}, which is more than any GPU holds. Split it.", to_string(shape));
  }
  gpu::TileIndex index = bare_ops().bare_index(dtype, rows, shape.back());
  index.nonzeros = rows * shape.back() / 2;
  return index;
}

void require_gpu(Device device) {
  if (!device.is_cuda()) refuse("W is on {}, but bare buffers are for a GPU. Make a Weight.", name(device));
  if (const std::string why = why_unusable(device); !why.empty()) throw SystemError(why);
}

/// Every product stops at a buffer that is not packed, but can't say why. That takes a launch, so only a plan's first
/// run has it, and no graph does.
gpu::BareCheck first_run_check(const gpu::TileIndex& index, Device device) {
  return [check = bare_ops().bare_check(index, device), device, is_due = std::make_shared<std::atomic<bool>>(true)](
             const void* buffer, Stream stream) {
    if (*is_due && !gpu::is_capturing(device, stream) && is_due->exchange(false)) check(buffer, stream);
  };
}

}  // namespace

std::int64_t BareWeight::bytes() const {
  const std::int64_t each = bare_index(dtype, shape).bytes();
  return is_shared ? each : each * matrices_in(shape);
}

void check_bare_buffer(const TensorView& buffer, std::int64_t bytes, Device device) {
  require_well_formed(buffer, "The bare buffer");
  if (buffer.dtype != DType::u8 || buffer.rank() != 1 || !buffer.contiguous() || buffer.size() != bytes ||
      buffer.device != device) {
    refuse("The bare buffer is {} {} on {}, but these weights take a vector of {} u8 without gaps on {}.",
           name(buffer.dtype), to_string(buffer.shape), name(buffer.device), bytes, name(device));
  }
  if (reinterpret_cast<std::uintptr_t>(buffer.data) % gpu::kMapAlignment != 0) {
    refuse("The bare buffer starts at {}, but it must be aligned to {} bytes.", buffer.data, gpu::kMapAlignment);
  }
}

void pack_bare(const TensorView& w, const MutableTensorView& buffer, Stream stream) {
  require_well_formed(w, "W");
  const std::int64_t bytes = BareWeight{w.dtype, w.shape}.bytes();
  require_gpu(w.device);
  require_aligned(w, "W");
  check_bare_buffer(buffer, bytes, w.device);
  if (may_overlap(w, buffer)) refuse("The bare buffer overlaps W, which is still read. Give it memory of its own.");
  char* next = buffer.as<char>();
  for (const Matrix& matrix : matrices_of(ConstTensor(w), stream)) {
    bare_ops().pack_bare(gpu::values_on_gpu(matrix), next, stream);
    next += bytes / matrices_in(w.shape);
  }
}

WeightData describe_bare(const BareWeight& weight) {
  const auto index = std::make_shared<const gpu::TileIndex>(bare_index(weight.dtype, weight.shape));
  for (const std::string& why : {why_unsupported(weight.device, weight.dtype, Layout::two_of_four, weight.precision),
                                 why_too_long(weight.dtype, index->columns)}) {
    if (!why.empty()) throw InputError(why);
  }
  require_gpu(weight.device);
  const std::int64_t count = matrices_in(weight.shape);
  const std::int64_t step = weight.is_shared ? 0 : index->bytes();
  Packing packing{Layout::two_of_four};
  packing.matrices.reserve(count);
  for (std::int64_t matrix = 0; matrix < count; ++matrix) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): kernels add the buffer's address
    const std::shared_ptr<const void> distance(std::shared_ptr<void>(), reinterpret_cast<const void*>(matrix * step));
    packing.matrices.push_back(std::make_shared<const gpu::TiledWeight>(
        gpu::PackedTiles{index, distance, weight.device}, weight.device, WeightOptions{.precision = weight.precision}));
  }
  return {.batch = weight.shape.size() == 3 ? std::optional(count) : std::nullopt,
          .rows = index->rows,
          .columns = index->columns,
          .dtype = weight.dtype,
          .device = weight.device,
          .precision = weight.precision,
          .packings = {packing},
          .bare_bytes = weight.bytes(),
          .check_bare = first_run_check(*index, weight.device)};
}

}  // namespace sievemm
