#include "cuda/runtime/allocation.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/scratch_blocks.hpp"

namespace sievemm::gpu {
namespace {

void check_allocation(cu::Result result, std::size_t bytes, Device device) {
  if (result == cu::kOutOfMemory) {
    fail("{} is out of memory: {} more bytes don't fit. Free some, or use fewer tokens.", name(device), bytes);
  }
  check(result, "allocate memory");
}

/// Null on a GPU that has none. The default pool returns its memory at every synchronisation, and mapping it again
/// costs far more than a product.
cu::MemoryPool create_pool(Device device) {
  if (lower_case(environment("SIEVEMM_MEMORY_POOLS")) == "off" || attribute(device, cu::kHasMemoryPools) == 0) {
    return nullptr;
  }
  const cu::PoolProperties kind{
      .allocation_type = cu::kAllocationPinned, .location_type = cu::kLocationDevice, .location_id = device.index};
  cu::MemoryPool pool = nullptr;
  const cu::Result result = driver().cuMemPoolCreate(&pool, &kind);
  if (result == cu::kNotSupported) return nullptr;
  check(result, "create a memory pool");
  std::uint64_t kept_bytes = kKeptScratchBytes;
  check(driver().cuMemPoolSetAttribute(pool, cu::kPoolReleaseThreshold, &kept_bytes), "set up a memory pool");
  return pool;
}

cu::MemoryPool scratch_pool(Device device) {
  static std::mutex mutex;
  static std::map<int, cu::MemoryPool> pools;
  const std::scoped_lock lock(mutex);
  auto known = pools.find(device.index);
  if (known == pools.end()) known = pools.emplace(device.index, create_pool(device)).first;
  return known->second;
}

/// For destructors. A GPU that has failed takes nothing back, and the next call that can throw reports it.
template <class Release>
void release_quietly(Device device, Release release) noexcept {
  try {
    const DeviceScope scope(device);
    release();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

std::shared_ptr<void> allocate(std::size_t bytes, Device device) {
  const DeviceScope scope(device);
  void* data = nullptr;
  check_allocation(driver().cuMemAlloc(&data, std::max<std::size_t>(bytes, 1)), bytes, device);
  const auto free = [device](void* memory) {
    release_quietly(device, [memory] {
      const RelaxedCapture relaxed;
      driver().cuMemFree(memory);
    });
  };
  return {data, free};
}

RelaxedCapture::RelaxedCapture() : other_mode_(cu::kCaptureRelaxed) {
  driver().cuThreadExchangeStreamCaptureMode(&other_mode_);
}

RelaxedCapture::~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&other_mode_); }

bool is_capturing(Device device, Stream stream) {
  if (!device.is_cuda()) return false;
  const DeviceScope scope(device, stream);
  int status = 0;
  check(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, nullptr, nullptr), "query a stream");
  return status == cu::kCapturing;
}

// An event after each launch would end their overlap, and by now their streams may be destroyed, so this waits for the
// whole GPU. cuCtxSynchronize would invalidate a capture on any stream. cuMemFree waits as well, and does not.
QueuedWork::~QueuedWork() {
  if (!exists_ || !device_.is_cuda()) return;
  release_quietly(device_, [] {
    const RelaxedCapture relaxed;
    void* byte = nullptr;
    if (driver().cuMemAlloc(&byte, 1) != cu::kSuccess || driver().cuMemFree(byte) != cu::kSuccess) {
      driver().cuCtxSynchronize();
    }
  });
}

StreamMemory::StreamMemory(std::size_t bytes, Device device, Stream stream) : device_(device), stream_(stream) {
  if (bytes == 0) return;
  const DeviceScope scope(device, stream);
  if (const cu::MemoryPool pool = scratch_pool(device); pool != nullptr) {
    check_allocation(driver().cuMemAllocFromPoolAsync(&data_, bytes, pool, stream), bytes, device);
  } else {
    lease_ = lease_block(bytes, device, stream);
    data_ = lease_.get();
  }
}

StreamMemory::~StreamMemory() {
  if (data_ == nullptr) return;
  release_quietly(device_, [this] {
    if (lease_ == nullptr) driver().cuMemFreeAsync(data_, stream_);
    lease_.reset();
  });
}

void StreamMemory::prepare(Device device) {
  const DeviceScope scope(device);
  scratch_pool(device);
}

}  // namespace sievemm::gpu
