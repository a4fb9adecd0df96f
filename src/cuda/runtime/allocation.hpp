#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "sievemm/device.hpp"

namespace sievemm::gpu {

/// The default Allocator. Freeing waits for the GPU, and leaves a graph capture intact.
std::shared_ptr<void> allocate(std::size_t bytes, Device device);

/// While it lasts, this thread may allocate, free and query although a graph is being captured. None of that is
/// captured.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  int other_mode_;
};

/// Whether what is queued there goes into a CUDA graph.
bool is_capturing(Device device, Stream stream);

/// Guards memory that is read on streams which its allocator knows nothing of. Once work has been noted, destroying it
/// waits for the GPU, so declare it after the members that own that memory.
class QueuedWork {
 public:
  explicit QueuedWork(Device device) : device_(device) {}
  QueuedWork(const QueuedWork&) = delete;
  QueuedWork& operator=(const QueuedWork&) = delete;
  ~QueuedWork();

  void note() const { exists_.store(true, std::memory_order_relaxed); }

 private:
  Device device_;
  mutable std::atomic<bool> exists_ = false;
};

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
  std::shared_ptr<void> lease_;  ///< on a GPU without memory pools
};

}  // namespace sievemm::gpu
