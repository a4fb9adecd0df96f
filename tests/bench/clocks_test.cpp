#include "bench/timing/clocks.hpp"

#include <gtest/gtest.h>

#include <latch>

#include "bench/timing/nvml_api.hpp"
#include "support/gpu.hpp"
#include "support/signature.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif
#if __has_include(<nvml.h>)
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // the newer name is missing from older drivers
#include <nvml.h>
#endif

namespace sievemm::bench {
namespace {

#define SIEVEMM_CHECK_CONSTANT(name, vendor_name, value) EXPECT_EQ(nvml::name, vendor_name);

TEST(BenchClocks, NvmlMatchesItsHeader) {
#ifdef NVML_API_VERSION
#define SIEVEMM_CHECK(function, ...) \
  EXPECT_EQ(testing::signature(nvml::Functions().function), testing::signature(decltype(&(function)){})) << #function;
  SIEVEMM_NVML_FUNCTIONS(SIEVEMM_CHECK)
  SIEVEMM_NVML_CONSTANTS(SIEVEMM_CHECK_CONSTANT)
#else
  GTEST_SKIP() << "nvml.h was not found when the tests were built";
#endif
}

TEST(BenchClocks, AttributesMatchTheDriversHeader) {
#ifdef CUDA_VERSION
  SIEVEMM_CLOCK_ATTRIBUTES(SIEVEMM_CHECK_CONSTANT)
#else
  GTEST_SKIP() << "cuda.h was not found when the tests were built";
#endif
}

/// The work lasts until all of them are read.
GpuClock clock_of(const std::vector<ClockReading>& readings) {
  std::latch unread(std::ssize(readings));
  std::size_t next = 0;
  const auto read = [&]() -> std::optional<ClockReading> {
    if (next == readings.size()) return std::nullopt;
    unread.count_down();
    return readings[next++];
  };
  return watch_clock(read, [&] { unread.wait(); }).value();
}

TEST(BenchClocks, TheMedianCountsAndAnyThrottling) {
  constexpr int kIdle = 1;
  const GpuClock capped = clock_of({{345, kIdle}, {1980, 0}, {1500, nvml::kPowerCap}});
  EXPECT_EQ(capped.megahertz, 1500);
  EXPECT_EQ(capped.throttle, "power");
  EXPECT_EQ(clock_of({{1980, kIdle}}).throttle, "");
  EXPECT_EQ(clock_of({{900, nvml::kHardwareSlowdown | nvml::kHardwareThermal}}).throttle, "heat");
  EXPECT_FALSE(watch_clock([] { return std::nullopt; }, [] {}));
}

using GpuClocks = testing::GpuTest;

TEST_F(GpuClocks, AreReadAndAtMostThePeak) {
  const std::optional<ClockReading> reading = clock_reader(cuda())();
  if (!reading) GTEST_SKIP() << "NVML does not give this GPU's clock; SIEVEMM_LOG=info says why";
  EXPECT_GT(reading->megahertz, 0);
  EXPECT_LE(1e6 * reading->megahertz, 1.5 * peak_hertz(cuda()));  // a GeForce boosts past what the driver reports
}

}  // namespace
}  // namespace sievemm::bench
