#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "cuda/runtime/driver_api.hpp"
#include "sievemm/device.hpp"

namespace sievemm::gpu {

/// The driver, loaded and started on first use. Throws SystemError where there is none.
const cu::Functions& driver();

/// Throws SystemError unless the call succeeded. `action` completes "CUDA could not ...".
void check(cu::Result result, std::string_view action);

/// Every GPU that the driver sees. `why_unusable` is not filled in.
const std::vector<GpuInfo>& gpus();

/// Throws SystemError if the machine has no such GPU.
const GpuInfo& properties(Device device);

/// The driver's own number for a GPU.
int handle_of(Device device);

/// The GPU that the CUDA runtime would use on this thread: that of its current context, or else the first.
Device current_device();

/// One of the driver's CU_DEVICE_ATTRIBUTE values.
int attribute(Device device, int which);

/// The newest CUDA that the driver serves, as (major, minor); empty where there is no driver. It starts no GPU.
std::optional<std::pair<int, int>> driver_version();

/// Whether the driver can load what this major version of CUDA compiled. Without a driver, any will do.
bool driver_serves(int major);

/// A green context is a share of the primary context's SMs, with the same memory and kernels.
bool is_in_green_context(Stream stream);

/// Makes a GPU's primary context, the one that PyTorch and the CUDA runtime use, current for a scope.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  /// For a function that queues work on a caller's stream. Throws InputError if that is in another context of the GPU.
  DeviceScope(Device device, Stream stream);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  bool pushed_ = true;
};

}  // namespace sievemm::gpu
