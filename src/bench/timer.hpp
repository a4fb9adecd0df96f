// How anything is timed: on cold weights, in turns, by the median. docs/benchmark.md gives the reasons.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/arithmetic.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm::bench {

/// Several times any last-level cache.
constexpr std::int64_t kColdBytes = 256 << 20;
constexpr std::int64_t kMostCopies = 128;
constexpr std::int64_t kLeastLaunches = 24;

/// How the launches are kept from finding a weight in the cache: they cycle through copies of it.
struct Rotation {
  explicit Rotation(std::int64_t weight_bytes)
      : copies(std::clamp<std::int64_t>(ceil_div(kColdBytes, std::max<std::int64_t>(weight_bytes, 1)), 2, kMostCopies)),
        launches(round_up(kLeastLaunches, copies)),
        evicts(copies * weight_bytes < kColdBytes) {}

  std::int64_t copies;
  std::int64_t launches;  ///< in one turn
  /// The copies are too small to push each other out, so the cache is emptied before a turn, which uses each once.
  bool evicts;
};

struct Contender {
  std::function<void(std::int64_t copy, Stream stream)> launch;
  Rotation rotation;
  Tensor y;  ///< what it writes; contiguous
};

/// The least time in which one launch can move some bytes.
struct MemoryFloor {
  double launch_us = 0;
  double bytes_per_second = 0;

  double us(std::int64_t bytes) const { return launch_us + 1e6 * static_cast<double>(bytes) / bytes_per_second; }
};

class Timer {
 public:
  virtual ~Timer() = default;

  /// Each contender's median microseconds a launch, over `rounds` turns. Each `y` is filled with NaN after the warm-up,
  /// so on return it holds only what the timed launches wrote.
  virtual std::vector<double> take_turns(const std::vector<Contender>& contenders, int rounds) = 0;
  virtual MemoryFloor memory_floor() const = 0;
};

std::unique_ptr<Timer> cpu_timer(int threads);
std::unique_ptr<Timer> gpu_timer(Device device);

/// Every byte of a NaN in f16, bf16 and f32.
constexpr unsigned char kPoison = 0xff;

/// The median of each list.
inline std::vector<double> medians(std::vector<std::vector<double>> samples) {
  std::vector<double> result;
  for (std::vector<double>& list : samples) {
    std::ranges::sort(list);
    result.push_back((list[(list.size() - 1) / 2] + list[list.size() / 2]) / 2);
  }
  return result;
}

}  // namespace sievemm::bench
