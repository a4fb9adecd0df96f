#include "bench/timing/clocks.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <thread>

#include "bench/timing/nvml_api.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/shared_library.hpp"

namespace sievemm::bench {
namespace {

constexpr std::chrono::milliseconds kPause{5};

using gpu::attribute;

ReadClock open_nvml(Device device) {
  const SharedLibrary file({"libnvidia-ml.so.1"});
  nvml::Functions call;
#define SIEVEMM_BIND(function, ...) file.bind(call.function, #function);
  SIEVEMM_NVML_FUNCTIONS(SIEVEMM_BIND)
#undef SIEVEMM_BIND
  // NVML numbers the GPUs in its own way, and ignores CUDA_VISIBLE_DEVICES.
  const std::string address = fmt::format("{:08x}:{:02x}:{:02x}.0", attribute(device, nvml::kPciDomain),
                                          attribute(device, nvml::kPciBus), attribute(device, nvml::kPciDevice));
  nvml::Handle handle = nullptr;
  nvml::Result result = call.nvmlInit_v2();
  if (result == nvml::kSuccess) result = call.nvmlDeviceGetHandleByPciBusId_v2(address.c_str(), &handle);
  if (result != nvml::kSuccess) fail("NVML gave error {} for the GPU at {}", result, address);
  return [call, handle]() -> std::optional<ClockReading> {
    unsigned megahertz = 0;
    std::uint64_t reasons = 0;
    if (call.nvmlDeviceGetClockInfo(handle, nvml::kMultiprocessorClock, &megahertz) != nvml::kSuccess ||
        call.nvmlDeviceGetCurrentClocksThrottleReasons(handle, &reasons) != nvml::kSuccess) {
      return std::nullopt;
    }
    return ClockReading{static_cast<int>(megahertz), reasons};
  };
}

/// An idle GPU, and clocks that were set on purpose, are not throttled.
const char* throttle_of(std::uint64_t reasons) {
  const bool power = (reasons & (nvml::kPowerCap | nvml::kPowerBrake)) != 0;
  const bool heat = (reasons & (nvml::kSoftwareThermal | nvml::kHardwareThermal)) != 0;
  if (power) return heat ? "power and heat" : "power";
  if (heat) return "heat";
  return (reasons & nvml::kHardwareSlowdown) != 0 ? "hardware" : "";
}

}  // namespace

ReadClock clock_reader(Device device) {
  try {
    return open_nvml(device);
  } catch (const SystemError& error) {
    log_info("the GPU's clock can't be read: {}", error.what());
    return [] { return std::optional<ClockReading>(); };
  }
}

std::optional<GpuClock> watch_clock(const ReadClock& read, const std::function<void()>& wait) {
  std::vector<int> clocks;
  std::uint64_t reasons = 0;
  {
    const std::jthread watcher([&](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any pause;
      do {
        if (const std::optional<ClockReading> reading = read()) {
          clocks.push_back(reading->megahertz);
          reasons |= reading->reasons;
        }
      } while (!pause.wait_for(lock, stop, kPause, [&] { return stop.stop_requested(); }));
    });
    wait();
  }
  if (clocks.empty()) return std::nullopt;
  std::ranges::sort(clocks);
  return GpuClock{clocks[clocks.size() / 2], throttle_of(reasons)};
}

double peak_hertz(Device device) { return 1e3 * attribute(device, nvml::kPeakKilohertz); }

}  // namespace sievemm::bench
