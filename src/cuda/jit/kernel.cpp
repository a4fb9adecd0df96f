#include "cuda/jit/kernel.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>

#include "core/log.hpp"
#include "cuda/jit/precompiled.hpp"
#include "cuda/jit/target.hpp"

namespace sievemm::gpu {
namespace {

cu::Function load(Device device, const KernelSource& source, int shared_bytes) {
  const std::string arch = architecture(device);
  const Cubin cubin = obtain_cubin(source, arch, PrecompiledFolder::in_use(), CubinCache());
  const DeviceScope scope(device);
  cu::Module module = nullptr;
  check(driver().cuModuleLoadData(&module, cubin.image.data()),
        "load a kernel, which needs a driver of the same major version as the NVRTC that compiled it, or later");
  cu::Function function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, cubin.entry.c_str()), "find a kernel in its module");
  if (shared_bytes > 0) {
    check(driver().cuFuncSetAttribute(function, cu::kMaxDynamicSharedBytes, shared_bytes), "reserve shared memory");
    check(driver().cuFuncSetAttribute(function, cu::kSharedMemoryCarveout, 100), "reserve shared memory");
  }
  return function;
}

/// Each kernel has a lock of its own, so that one compilation does not hold up threads that want another kernel.
struct Slot {
  std::mutex mutex;
  std::atomic<cu::Function> function = nullptr;
};

Slot& slot_of(Device device, const KernelSource& source) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, Slot> slots;
  const std::scoped_lock lock(mutex);
  return slots[{device.index, source.kernel}];
}

}  // namespace

Kernel::Kernel(Device device, const KernelSource& source, int shared_bytes) : device_(device) {
  Slot& slot = slot_of(device, source);
  const std::scoped_lock lock(slot.mutex);
  if (slot.function == nullptr) slot.function = load(device, source, shared_bytes);
  function_ = slot.function;
}

std::jthread Kernel::load_meanwhile(Device device, const KernelSource& source) {
  if (slot_of(device, source).function != nullptr) return {};
  const auto load_quietly = [device, source] {
    try {
      const Kernel loaded(device, source);
    } catch (const std::exception& error) {
      log_debug("{}", error.what());
    }
  };
  try {
    return std::jthread(load_quietly);
  } catch (const std::system_error&) {
    return {};  // the constructor loads it instead
  }
}

void Kernel::launch_with(const LaunchShape& shape, Stream stream, const void** arguments) const {
  std::array<cu::LaunchAttribute, 2> attributes;
  cu::LaunchConfig config;
  for (int axis = 0; axis < 3; ++axis) config.grid[axis] = static_cast<unsigned>(shape.grid[axis]);
  config.block[0] = shape.threads;
  config.shared_bytes = shape.shared_bytes;
  config.stream = stream;
  config.attributes = attributes.data();
  if (shape.pdl) attributes[config.attribute_count++] = {cu::kLaunchWithPdl, {1}};
  if (shape.cluster > 1) {
    attributes[config.attribute_count++] = {cu::kLaunchClusterSize, {static_cast<unsigned>(shape.cluster), 1, 1}};
  }
  const DeviceScope scope(device_, stream);
  check(driver().cuLaunchKernelEx(&config, function_, const_cast<void**>(arguments), nullptr), "launch a kernel");
}

}  // namespace sievemm::gpu
