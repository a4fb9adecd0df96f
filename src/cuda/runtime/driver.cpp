#include "cuda/runtime/driver.hpp"

#include <array>

#include "core/fail.hpp"
#include "cuda/runtime/shared_library.hpp"

namespace sievemm::gpu {
namespace {

constexpr const char* kLibrary = "libcuda.so.1";

std::string_view describe(const cu::Functions& functions, cu::Result result) {
  const char* text = nullptr;
  functions.cuGetErrorString(result, &text);
  return text != nullptr ? text : "unknown error";
}

cu::Functions load_driver() {
  try {
    const SharedLibrary library({kLibrary});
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

GpuInfo query(int index) {
  const Device device = cuda(index);
  const int handle = handle_of(device);
  std::array<char, 256> product{};
  check(driver().cuDeviceGetName(product.data(), product.size(), handle), "query the GPU");
  std::size_t memory_bytes = 0;
  check(driver().cuDeviceTotalMem(&memory_bytes, handle), "query the GPU");
  const std::int64_t transfers_per_second = std::int64_t{2000} * attribute(device, cu::kMemoryKilohertz);
  return {.device = device,
          .name = product.data(),
          .compute_capability = attribute(device, cu::kCapabilityMajor) * 10 + attribute(device, cu::kCapabilityMinor),
          .multiprocessors = attribute(device, cu::kMultiprocessors),
          .memory_bytes = static_cast<std::int64_t>(memory_bytes),
          .peak_bytes_per_second = transfers_per_second * attribute(device, cu::kMemoryBusBits) / 8,
          .why_unusable = {}};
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
  // Never destroyed, since a static Weight needs it while the process ends.
  static const auto& all = *new std::vector<GpuInfo>([] {
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count the GPUs");
    std::vector<GpuInfo> found;
    found.reserve(count);
    for (int index = 0; index < count; ++index) found.push_back(query(index));
    return found;
  }());
  return all;
}

const GpuInfo& properties(Device device) {
  if (!device.is_cuda() || device.index < 0 || std::cmp_greater_equal(device.index, gpus().size())) {
    fail("{} is not among this machine's {} GPUs. `sievemm info` lists them.", name(device), gpus().size());
  }
  return gpus()[device.index];
}

int handle_of(Device device) {
  int handle = 0;
  check(driver().cuDeviceGet(&handle, device.index), "open the GPU");
  return handle;
}

int attribute(Device device, int which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, handle_of(device)), "query the GPU");
  return value;
}

std::optional<std::pair<int, int>> driver_version() {
  static const int version = [] {
    int found = 0;
    try {
      decltype(cu::Functions::cuDriverGetVersion) get = nullptr;
      SharedLibrary({kLibrary}).bind(get, "cuDriverGetVersion");
      return get(&found) == cu::kSuccess ? found : 0;
    } catch (const SystemError&) {
      return 0;
    }
  }();
  if (version == 0) return std::nullopt;
  return std::pair(version / 1000, version % 1000 / 10);
}

bool driver_serves(int major) {
  const auto version = driver_version();
  return !version || major <= version->first;
}

bool is_in_green_context(Stream stream) {
  int (*get)(Stream, void**) = nullptr;
  try {
    SharedLibrary({kLibrary}).bind(get, "cuStreamGetGreenCtx");
  } catch (const SystemError&) {
    return false;  // they came with CUDA 12.4
  }
  void* green = nullptr;
  return get(stream, &green) == cu::kSuccess && green != nullptr;
}

}  // namespace sievemm::gpu
