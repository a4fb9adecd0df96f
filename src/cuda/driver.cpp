#include "cuda/driver.hpp"

#include <array>
#include <map>
#include <mutex>

#include "core/fail.hpp"
#include "cuda/shared_library.hpp"

namespace sievemm::gpu {
namespace {

std::string_view describe(const cu::Functions& functions, cu::Result result) {
  const char* text = nullptr;
  functions.cuGetErrorString(result, &text);
  return text != nullptr ? text : "unknown error";
}

cu::Functions load_driver() {
  try {
    const SharedLibrary library({"libcuda.so.1"});
    cu::Functions functions;
#define SIEVEMM_BIND(function, version, ...) library.bind(functions.function, #function version);
    SIEVEMM_DRIVER_FUNCTIONS(SIEVEMM_BIND)
#undef SIEVEMM_BIND
    if (const cu::Result result = functions.cuInit(0); result != cu::kSuccess) fail("{}", describe(functions, result));
    return functions;
  } catch (const SystemError& error) {
    fail("No usable NVIDIA driver and GPU ({}). Install a driver for CUDA 12 or later, or use the CPU.", error.what());
  }
}

int handle_of(int index) {
  int handle = 0;
  check(driver().cuDeviceGet(&handle, index), "open the GPU");
  return handle;
}

GpuInfo query(int index) {
  const int handle = handle_of(index);
  const auto attribute = [handle](int which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, handle), "query the GPU");
    return value;
  };
  std::array<char, 256> product{};
  check(driver().cuDeviceGetName(product.data(), product.size(), handle), "query the GPU");
  std::size_t memory_bytes = 0;
  check(driver().cuDeviceTotalMem(&memory_bytes, handle), "query the GPU");
  const std::int64_t transfers_per_second = std::int64_t{2000} * attribute(cu::kMemoryKilohertz);
  return {.device = cuda(index),
          .name = product.data(),
          .compute_capability = attribute(cu::kCapabilityMajor) * 10 + attribute(cu::kCapabilityMinor),
          .multiprocessors = attribute(cu::kMultiprocessors),
          .memory_bytes = static_cast<std::int64_t>(memory_bytes),
          .peak_bytes_per_second = transfers_per_second * attribute(cu::kMemoryBusBits) / 8,
          .why_unusable = {}};
}

/// Retained until the process ends, since loaded kernels live in it.
cu::Context primary_context(Device device) {
  static std::mutex mutex;
  static std::map<int, cu::Context> contexts;
  const std::scoped_lock lock(mutex);
  cu::Context& context = contexts[properties(device).device.index];
  if (context == nullptr) check(driver().cuDevicePrimaryCtxRetain(&context, handle_of(device.index)), "start the GPU");
  return context;
}

}  // namespace

const cu::Functions& driver() {
  static const cu::Functions functions = load_driver();
  return functions;
}

void check(cu::Result result, std::string_view action) {
  if (result != cu::kSuccess) fail("CUDA could not {}: {} (error {}).", action, describe(driver(), result), result);
}

const std::vector<GpuInfo>& gpus() {
  static const std::vector<GpuInfo> all = [] {
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count the GPUs");
    std::vector<GpuInfo> found;
    found.reserve(count);
    for (int index = 0; index < count; ++index) found.push_back(query(index));
    return found;
  }();
  return all;
}

const GpuInfo& properties(Device device) {
  if (!device.is_cuda() || device.index < 0 || std::cmp_greater_equal(device.index, gpus().size())) {
    fail("{} is not among this machine's {} GPUs. `sievemm info` lists them.", name(device), gpus().size());
  }
  return gpus()[device.index];
}

DeviceScope::DeviceScope(Device device) { check(driver().cuCtxPushCurrent(primary_context(device)), "select the GPU"); }

DeviceScope::~DeviceScope() {
  cu::Context popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

}  // namespace sievemm::gpu
