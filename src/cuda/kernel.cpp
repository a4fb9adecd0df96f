#include "cuda/kernel.hpp"

#include <map>
#include <mutex>
#include <utility>

namespace sievemm::gpu {
namespace {

cu::Function load(Device device, const KernelSource& source, int shared_bytes) {
  const std::string arch = architecture(properties(device).compute_capability);
  const Cubin cubin = cached_cubin(source, arch, CubinCache(CubinCache::default_folder()));
  const DeviceScope scope(device);
  cu::Module module = nullptr;
  check(driver().cuModuleLoadData(&module, cubin.image.data()),
        "load a kernel from NVRTC " + nvrtc_version() + ", which needs a driver of the same major version or later");
  cu::Function function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, cubin.entry.c_str()), "find a kernel in its module");
  if (shared_bytes > 0) {
    check(driver().cuFuncSetAttribute(function, cu::kMaxDynamicSharedBytes, shared_bytes), "reserve shared memory");
    check(driver().cuFuncSetAttribute(function, cu::kSharedMemoryCarveout, 100), "reserve shared memory");
  }
  return function;
}

}  // namespace

Kernel::Kernel(Device device, const KernelSource& source, int shared_bytes) : device_(device) {
  // Each kernel has a lock of its own, so that one compilation does not hold up threads that want another kernel.
  struct Slot {
    std::mutex mutex;
    cu::Function function = nullptr;
  };
  static std::mutex slots_mutex;
  static std::map<std::pair<int, std::string>, Slot> slots;
  Slot& slot = [&]() -> Slot& {
    const std::scoped_lock lock(slots_mutex);
    return slots[{device.index, source.kernel}];
  }();
  const std::scoped_lock lock(slot.mutex);
  if (slot.function == nullptr) slot.function = load(device, source, shared_bytes);
  function_ = slot.function;
}

void Kernel::launch_with(const LaunchShape& shape, Stream stream, const void** arguments) const {
  std::array<cu::LaunchAttribute, 2> attributes;
  cu::LaunchConfig config;
  for (int axis = 0; axis < 3; ++axis) config.grid[axis] = static_cast<unsigned>(shape.grid[axis]);
  config.block[0] = shape.threads;
  config.shared_bytes = shape.shared_bytes;
  config.stream = stream;
  config.attributes = attributes.data();
  if (shape.overlapped) attributes[config.attribute_count++] = {cu::kLaunchOverlapped, {1}};
  if (shape.cluster > 1) {
    attributes[config.attribute_count++] = {cu::kLaunchClusterSize, {static_cast<unsigned>(shape.cluster), 1, 1}};
  }
  const DeviceScope scope(device_);
  check(driver().cuLaunchKernelEx(&config, function_, const_cast<void**>(arguments), nullptr), "launch a kernel");
}

}  // namespace sievemm::gpu
