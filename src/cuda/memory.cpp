#include "sievemm/memory.hpp"

#include <cstring>

#include "core/allocation.hpp"
#include "core/fail.hpp"
#include "core/placement.hpp"
#include "core/view.hpp"
#include "cuda/passes/strided_copy.hpp"
#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm {
namespace {

/// A row-major copy of a GPU tensor, on its own device.
Tensor gather(const TensorView& source, Stream stream) {
  if (bit_width(source.dtype) % 8 != 0) {
    refuse("A strided {} tensor can't be copied on a GPU, as its elements share bytes. Make it contiguous.",
           name(source.dtype));
  }
  require_aligned(source, "The strided source of the copy");
  Tensor result = empty(source.dtype, source.shape, source.device);
  const int element_bytes = bit_width(source.dtype) / 8;
  const gpu::StridedCopy copy_matrix(source.device, element_bytes);
  const int last = source.rank() - 1;
  const std::int64_t columns = source.shape[last];
  const std::int64_t rows = last > 0 ? source.shape[last - 1] : 1;
  for (std::int64_t first = 0; first < source.size(); first += rows * columns) {
    copy_matrix({source.as<char>() + element_offset(source, first) * element_bytes,
                 last > 0 ? source.strides[last - 1] : 0, source.strides[last]},
                rows, columns, result.as<char>() + first * element_bytes, columns, stream);
  }
  synchronize(source.device, stream);
  return result;
}

}  // namespace

Tensor empty(DType dtype, Shape shape, Device device) {
  if (!device.is_cuda()) return uninitialized(dtype, std::move(shape));
  const std::shared_ptr<void> memory = gpu::allocate(byte_size(dtype, element_count(shape)), device);
  return Tensor({memory.get(), dtype, std::move(shape), device}, memory);
}

void copy(const TensorView& source, const MutableTensorView& destination, Stream stream) {
  require_well_formed(source, "The source of the copy");
  require_well_formed(destination, "The destination of the copy");
  if (source.dtype != destination.dtype || source.size() != destination.size()) {
    refuse("A {} {} tensor can't be copied into a {} {} one: the types and sizes must be equal.",
           to_string(source.shape), name(source.dtype), to_string(destination.shape), name(destination.dtype));
  }
  if (!source.contiguous() || !destination.contiguous()) {
    refuse("copy() takes contiguous tensors. Use copy_to() for a strided source.");
  }
  const auto bytes = static_cast<std::size_t>(byte_size(source.dtype, source.size()));
  if (bytes == 0) return;
  const Device device = source.device.is_cuda() ? source.device : destination.device;
  if (!device.is_cuda()) {
    std::memmove(destination.data, source.data, bytes);
    return;
  }
  const gpu::DeviceScope scope(device, stream);
  gpu::check(gpu::driver().cuMemcpyAsync(destination.data, source.data, bytes, stream), "copy a tensor");
  synchronize(device, stream);
}

Tensor copy_to(const TensorView& source, Device device, Stream stream) {
  require_well_formed(source, "The source of the copy");
  Tensor gathered;
  if (!source.contiguous()) {
    gathered = source.device.is_cuda() ? gather(source, stream) : convert(source, source.dtype);
    if (device == source.device) return gathered;
  }
  Tensor result = empty(source.dtype, source.shape, device);
  copy(source.contiguous() ? source : TensorView(gathered), result, stream);
  return result;
}

void synchronize(Device device, Stream stream) {
  if (!device.is_cuda()) return;
  const gpu::DeviceScope scope(device, stream);
  gpu::check(gpu::driver().cuStreamSynchronize(stream), "finish the queued work");
}

}  // namespace sievemm
