#pragma once

#include <memory>

#include "cuda/runtime/driver.hpp"

namespace sievemm::testing {

/// One that does not wait for the default stream. The CPU has none.
inline std::shared_ptr<void> new_stream(Device device = cuda()) {
  if (!device.is_cuda()) return nullptr;
  const gpu::DeviceScope scope(device);
  Stream stream = nullptr;
  gpu::check(gpu::driver().cuStreamCreate(&stream, gpu::cu::kStreamNonBlocking), "create a stream");
  return {stream, gpu::driver().cuStreamDestroy};
}

}  // namespace sievemm::testing
