// What the benchmark asks NVML and the CUDA driver about a GPU's clock. tests/bench/clocks_test.cpp checks it against
// nvml.h and cuda.h.
#pragma once

#include <cstdint>

namespace sievemm::bench::nvml {

using Result = int;
using Handle = void*;

// X(our name, the vendor's name, value)
#define SIEVEMM_NVML_CONSTANTS(X)                                      \
  X(kSuccess, NVML_SUCCESS, 0)                                         \
  X(kMultiprocessorClock, NVML_CLOCK_SM, 1)                            \
  X(kPowerCap, nvmlClocksThrottleReasonSwPowerCap, 0x04)               \
  X(kHardwareSlowdown, nvmlClocksThrottleReasonHwSlowdown, 0x08)       \
  X(kSoftwareThermal, nvmlClocksThrottleReasonSwThermalSlowdown, 0x20) \
  X(kHardwareThermal, nvmlClocksThrottleReasonHwThermalSlowdown, 0x40) \
  X(kPowerBrake, nvmlClocksThrottleReasonHwPowerBrakeSlowdown, 0x80)

#define SIEVEMM_CLOCK_ATTRIBUTES(X)                     \
  X(kPeakKilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 13) \
  X(kPciBus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33)        \
  X(kPciDevice, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 34)  \
  X(kPciDomain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 50)

#define SIEVEMM_DECLARE(name, vendor_name, value) inline constexpr int name = value;
SIEVEMM_NVML_CONSTANTS(SIEVEMM_DECLARE)
SIEVEMM_CLOCK_ATTRIBUTES(SIEVEMM_DECLARE)
#undef SIEVEMM_DECLARE

// X(function, parameters...). All return a Result.
#define SIEVEMM_NVML_FUNCTIONS(X)                           \
  X(nvmlInit_v2, void)                                      \
  X(nvmlDeviceGetHandleByPciBusId_v2, const char*, Handle*) \
  X(nvmlDeviceGetClockInfo, Handle, int, unsigned*)         \
  X(nvmlDeviceGetCurrentClocksThrottleReasons, Handle, std::uint64_t*)

struct Functions {
#define SIEVEMM_DECLARE(function, ...) Result (*function)(__VA_ARGS__) = nullptr;
  SIEVEMM_NVML_FUNCTIONS(SIEVEMM_DECLARE)  // NOLINT(bugprone-macro-parentheses)
#undef SIEVEMM_DECLARE
};

}  // namespace sievemm::bench::nvml
