#include "cuda/allocation.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/fail.hpp"
#include "cuda/driver.hpp"

namespace sievemm::gpu {
namespace {

void check_allocation(cu::Result result, std::size_t bytes, Device device) {
  if (result == cu::kOutOfMemory) {
    fail("{} is out of memory: {} more bytes don't fit. Free some, or use fewer tokens.", name(device), bytes);
  }
  check(result, "allocate memory");
}

/// The default pool returns its memory at every synchronisation, and mapping it again costs far more than a product.
cu::MemoryPool scratch_pool(Device device) {
  static std::mutex mutex;
  static std::map<int, cu::MemoryPool> pools;
  const std::scoped_lock lock(mutex);
  cu::MemoryPool& pool = pools[device.index];
  if (pool == nullptr) {
    const cu::PoolProperties kind{
        .allocation_type = cu::kAllocationPinned, .location_type = cu::kLocationDevice, .location_id = device.index};
    check(driver().cuMemPoolCreate(&pool, &kind), "create a memory pool");
    std::uint64_t kept_bytes = 128 << 20;
    check(driver().cuMemPoolSetAttribute(pool, cu::kPoolReleaseThreshold, &kept_bytes), "set up a memory pool");
  }
  return pool;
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
  return {data, [device](void* memory) { release_quietly(device, [memory] { driver().cuMemFree(memory); }); }};
}

StreamMemory::StreamMemory(std::size_t bytes, Device device, Stream stream) : device_(device), stream_(stream) {
  if (bytes == 0) return;
  const DeviceScope scope(device);
  check_allocation(driver().cuMemAllocFromPoolAsync(&data_, bytes, scratch_pool(device), stream), bytes, device);
}

StreamMemory::~StreamMemory() {
  if (data_ != nullptr) release_quietly(device_, [this] { driver().cuMemFreeAsync(data_, stream_); });
}

void StreamMemory::prepare(Device device) {
  const DeviceScope scope(device);
  scratch_pool(device);
}

}  // namespace sievemm::gpu
