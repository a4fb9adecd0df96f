#include <chrono>
#include <ctime>
#include <thread>

#include "bench/timing/bandwidth.hpp"
#include "bench/timing/timer.hpp"

namespace sievemm::bench {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

// A large product takes seconds on a CPU, and needs fewer samples than a small one.
constexpr auto kLongestTurn = 30ms;
constexpr auto kLongestCase = 3s;
constexpr int kMinRounds = 3;

/// Thread pools spin for a while after their work, on the cores that the next contender needs.
void wait_until_idle() {
  constexpr auto kSlice = 5ms;
  constexpr std::clock_t kIdleTicks = CLOCKS_PER_SEC / 1000;
  for (const auto limit = Clock::now() + 300ms; Clock::now() < limit;) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(kSlice);
    if (std::clock() - before < kIdleTicks) return;
  }
}

class CpuTimer final : public Timer {
 public:
  CpuTimer(int threads, int warm_up_launches) : warm_up_launches_(warm_up_launches), probe_(threads) {}

  std::vector<Timing> take_turns(const std::vector<Contender>& contenders, int rounds) override {
    for (const Contender& contender : contenders) {
      for (int launch = 0; launch < warm_up_launches_; ++launch) contender.launch(0, nullptr);
      for (const Tensor& output : contender.outputs) poison(output);
    }
    std::vector<std::vector<double>> samples(contenders.size());
    std::vector<std::int64_t> launched(contenders.size(), 1);
    const auto limit = Clock::now() + kLongestCase;
    for (int round = 0; round < rounds && (round < kMinRounds || Clock::now() < limit); ++round) {
      for (std::size_t i = 0; i < contenders.size(); ++i) samples[i].push_back(turn(contenders[i], launched[i]));
    }
    std::vector<Timing> timings(contenders.size());
    for (std::size_t i = 0; i < timings.size(); ++i) timings[i] = timing_of(samples[i], launched[i] - 1);
    return timings;
  }

  MemoryFloor memory_floor() const override { return probe_.floor(); }

 private:
  /// A turn may end early, so the next goes on from the copy that it reached.
  double turn(const Contender& contender, std::int64_t& launched) {
    probe_.read();
    wait_until_idle();
    const auto start = Clock::now();
    std::int64_t count = 0;
    do {
      contender.launch(launched++ % contender.rotation.copies, nullptr);
    } while (++count < contender.rotation.launches && Clock::now() - start < kLongestTurn);
    return Microseconds(Clock::now() - start).count() / static_cast<double>(count);
  }

  int warm_up_launches_;
  BandwidthProbe probe_;
};

}  // namespace

std::unique_ptr<Timer> cpu_timer(int threads, int warm_up_launches) {
  return std::make_unique<CpuTimer>(threads, warm_up_launches);
}

}  // namespace sievemm::bench
