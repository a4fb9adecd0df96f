// How anything is timed: on cold weights, in turns, by the median. docs/internals/benchmark-method.md gives the
// reasons.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/arithmetic.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm::bench {

/// Several times any last-level cache.
constexpr std::int64_t kColdBytes = 256 << 20;
constexpr std::int64_t kMaxCopies = 128;
constexpr std::int64_t kMinLaunches = 24;

/// How the launches are kept from finding a weight in the cache: they cycle through copies of it.
struct Rotation {
  explicit Rotation(std::int64_t weight_bytes, std::int64_t least_launches = kMinLaunches)
      : copies(std::clamp<std::int64_t>(ceil_div(kColdBytes, std::max<std::int64_t>(weight_bytes, 1)), 2, kMaxCopies)),
        launches(round_up(least_launches, copies)),
        evicts(copies * weight_bytes < kColdBytes) {}

  std::int64_t copies;
  std::int64_t launches;  ///< in one turn
  /// The copies are too small to push each other out, so the cache is emptied before a turn, which uses each once.
  bool evicts;
};

struct Contender {
  std::function<void(std::int64_t copy, Stream stream)> launch;
  Rotation rotation;
  std::vector<Tensor> outputs;  ///< without gaps
};

/// The least time in which one launch can move some bytes.
struct MemoryFloor {
  double launch_us = 0;
  double bytes_per_second = 0;
  double median_bytes_per_second = 0;  ///< on the CPU, where other work on the memory holds it below the best

  double us(std::int64_t bytes) const { return launch_us + 1e6 * static_cast<double>(bytes) / bytes_per_second; }
};

struct GpuClock {
  int megahertz = 0;
  std::string throttle = {};  ///< what held it down, such as "power"; empty if nothing did
};

/// How far to trust a time.
struct Sampling {
  int samples = 0;            ///< turns
  std::int64_t launches = 0;  ///< in all of them
  /// From the first quartile of the turns to the third, as a share of their median. It takes three turns.
  std::optional<double> spread = {};
  std::optional<GpuClock> clock = {};
};

struct Timing {
  double us = 0;  ///< a launch, in the median turn
  Sampling sampling = {};
};

/// From each turn's microseconds a launch.
Timing timing_of(std::vector<double> turns_us, std::int64_t launches);

class Timer {
 public:
  virtual ~Timer() = default;

  /// Each contender's time, over `rounds` turns. Its outputs are poisoned after the warm-up,
  /// so on return they hold only what the timed launches wrote.
  virtual std::vector<Timing> take_turns(const std::vector<Contender>& contenders, int rounds) = 0;
  /// The CPU's is measured again before every turn, and keeps the highest bandwidth.
  virtual MemoryFloor memory_floor() const = 0;
};

/// Reads the wall clock, so it also times calls that wait for a GPU.
std::unique_ptr<Timer> cpu_timer(int threads, int warm_up_launches = 1);
/// It warms up in whole turns.
std::unique_ptr<Timer> gpu_timer(Device device, int warm_up_launches = 1);

/// Every byte of a NaN in each float type, and of -1 in an integer.
constexpr unsigned char kPoison = 0xff;

/// Fills a tensor without gaps with kPoison. A GPU only queues the work.
void poison(const Tensor& tensor, Stream stream = nullptr);

}  // namespace sievemm::bench
