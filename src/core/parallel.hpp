// OpenMP ends the process if a thread can't start or an exception leaves a region. These make errors of both.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>

namespace sievemm {

/// For the num_threads clause of every parallel region. Returns `threads`, or throws SystemError if the system would
/// not let so many start.
int team(int threads);

/// OpenMP's own count for work that is large enough, and else 1.
int team_if(bool is_large = true);

/// For a library with threads of its own. Throws SystemError unless so many can start, each with this much memory.
void require_threads(int threads, std::size_t bytes_each);

/// For a parallel region whose steps may throw, as any does that allocates.
class FirstFailure {
 public:
  /// Runs the step, unless one has thrown.
  template <class Step>
  void attempt(const Step& step) noexcept {
    try {
      if (!has_failed_) step();
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  /// Comes after the region.
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

/// Calls `job` on each item, for long jobs of uneven length. After one has thrown no more are started, and the
/// exception is passed on.
template <class Items, class Job>
void for_each_in_parallel(const Items& items, int threads, const Job& job) {
  const std::int64_t count = std::ssize(items);
  FirstFailure failure;
#pragma omp parallel for schedule(dynamic) num_threads(team(threads))
  for (std::int64_t i = 0; i < count; ++i) failure.attempt([&] { job(items[i]); });
  failure.rethrow();
}

}  // namespace sievemm
