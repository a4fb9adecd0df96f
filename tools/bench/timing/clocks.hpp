// A GPU's clock, and what holds it down. NVML comes with the driver, and is opened at run time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "bench/timing/timer.hpp"

namespace sievemm::bench {

struct ClockReading {
  int megahertz = 0;
  std::uint64_t reasons = 0;  ///< NVML's bits
};

/// Empty if it can't tell.
using ReadClock = std::function<std::optional<ClockReading>()>;

/// One that never tells where NVML is missing.
ReadClock clock_reader(Device device);

/// Reads the clock every few milliseconds, and at least once, while `wait` runs. Gives the median, and all the reasons.
std::optional<GpuClock> watch_clock(const ReadClock& read, const std::function<void()>& wait);

/// The highest that the GPU's multiprocessors run at.
double peak_hertz(Device device);

}  // namespace sievemm::bench
