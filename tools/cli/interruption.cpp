#include "cli/interruption.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

#include "core/fail.hpp"

namespace sievemm::cli {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<int> received = 0;
std::atomic<Clock::time_point> first_time;

void remember(int number) {
  received = number;
  Clock::time_point first;
  // `timeout` sends its signal twice: to the command, and to its group.
  if (first_time.compare_exchange_strong(first, Clock::now()) || Clock::now() - first < std::chrono::seconds(1)) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

Interruption::Interruption() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction current = {};
    if (sigaction(number, nullptr, &current) != 0 || current.sa_handler != SIG_DFL) continue;  // as under nohup
    std::signal(number, remember);
    held_.push_back(number);
  }
}

Interruption::~Interruption() {
  for (const int number : held_) std::signal(number, SIG_DFL);
  if (received != 0) std::raise(received);
}

bool Interruption::take() { return received.exchange(0) != 0; }

void Interruption::check() {
  if (received != 0) fail("Interrupted.");
}

}  // namespace sievemm::cli
