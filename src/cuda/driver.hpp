#pragma once

#include <string_view>
#include <vector>

#include "cuda/driver_api.hpp"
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

/// Makes a GPU's primary context, the one that PyTorch and the CUDA runtime use, current for a scope.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();
};

}  // namespace sievemm::gpu
