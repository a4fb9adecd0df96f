#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "sievemm/device.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm {

/// Returns `bytes` of GPU memory aligned to 256 bytes, which the pointer's deleter gives back.
using Allocator = std::function<std::shared_ptr<void>(std::size_t bytes, Device device)>;

/// A row-major tensor on any device. Its elements are not set.
Tensor empty(DType dtype, Shape shape, Device device);

/// Copies between contiguous tensors of one type and size on any devices, after the work queued on `stream`. Returns
/// when the copy is complete.
void copy(const TensorView& source, const MutableTensorView& destination, Stream stream = nullptr);

/// A row-major copy of `source` on `device`, made after the work queued on `stream`.
Tensor copy_to(const TensorView& source, Device device, Stream stream = nullptr);

/// Waits for the work queued on `stream`, and throws SystemError if it failed.
void synchronize(Device device, Stream stream = nullptr);

}  // namespace sievemm
