#pragma once

#include <cstddef>
#include <memory>

#include "sievemm/device.hpp"

namespace sievemm::gpu {

/// The default Allocator.
std::shared_ptr<void> allocate(std::size_t bytes, Device device);

/// Memory for the work that is queued on a stream during this object's life. Taking and returning it are queued too,
/// so nothing synchronises and a graph can capture both.
class StreamMemory {
 public:
  StreamMemory(std::size_t bytes, Device device, Stream stream);
  StreamMemory(const StreamMemory&) = delete;
  StreamMemory& operator=(const StreamMemory&) = delete;
  ~StreamMemory();

  /// Makes the device's pool ahead of time, which a capture would not allow.
  static void prepare(Device device);

  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  Device device_;
  Stream stream_;
};

}  // namespace sievemm::gpu
