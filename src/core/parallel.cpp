#include "core/parallel.hpp"

#include <omp.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <system_error>
#include <vector>

#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

namespace sievemm {
namespace {

/// Each calling thread has a pool of its own, in which GNU OpenMP keeps just the threads of the last team.
struct Pool {
  int threads = 1;
  int most_threads = 1;  ///< that it has ever had
};
thread_local Pool pool;

void end_idle_threads() {
  if (omp_pause_resource_all(omp_pause_soft) == 0) pool = {};
}

// A forked child has none of its parent's threads, and GNU OpenMP would wait for them for ever. So they end first, and
// each side starts new ones when it needs them.
[[maybe_unused]] const int kForkHandler = pthread_atfork(end_idle_threads, nullptr, nullptr);

/// What OMP_STACKSIZE asks for, such as "16M"; 0 for the system's default.
std::size_t stack_bytes() {
  std::string text = lower_case(trim(environment("OMP_STACKSIZE")));
  if (text.empty()) text = lower_case(trim(environment("GOMP_STACKSIZE")));
  const std::size_t unit = text.empty() ? std::string_view::npos : std::string_view("bkmg").find(text.back());
  if (unit != std::string_view::npos) text.pop_back();
  return parse_number<std::size_t>(trim(text)).value_or(0) << 10 * (unit != std::string_view::npos ? unit : 1);
}

/// Starts so many threads at once and ends them again. Returns the error number of the first that failed.
int try_threads(int count, std::size_t stack) {
  std::vector<pthread_t> started;
  started.reserve(count);
  pthread_attr_t attributes;  // std::thread can't set a stack's size
  pthread_attr_init(&attributes);
  if (stack > 0) pthread_attr_setstacksize(&attributes, stack);
  const auto wait = [](void* mutex) -> void* {
    const std::scoped_lock lock(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  std::mutex gate;
  int error = 0;
  {
    const std::scoped_lock closed(gate);
    for (pthread_t thread{}; std::ssize(started) < count && error == 0;) {
      error = pthread_create(&thread, &attributes, wait, &gate);
      if (error == 0) started.push_back(thread);
    }
  }
  for (const pthread_t thread : started) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return error;
}

bool is_memory_capped() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
}

void require_pool_of(int threads) {
  // One more than OpenMP will start, which leaves room for what it allocates.
  if (try_threads(threads - pool.threads + 1, stack_bytes()) == 0) return;
  end_idle_threads();  // another library may have left more in the pool than we know of
  require_threads(threads, stack_bytes());
}

}  // namespace

void require_threads(int threads, std::size_t bytes_each) {
  if (const int error = try_threads(threads, bytes_each); error != 0) {
    fail(
        "Cannot start {} threads: {}. Ask for fewer with {} or OMP_NUM_THREADS, or raise the limit on memory or "
        "processes.",
        threads, std::generic_category().message(error), option("threads", "N"));
  }
}

int team(int threads) {
  if (threads <= 1 || omp_in_parallel() != 0) return threads;
  const int count = std::min(threads, omp_get_thread_limit());
  // Products of different sizes shrink and grow the pool all the time, so they pay for a trial only under a cap.
  if (count > pool.most_threads || (count > pool.threads && is_memory_capped())) require_pool_of(count);
  pool = {count, std::max(count, pool.most_threads)};
  return threads;
}

int team_if(bool is_large) { return is_large ? team(omp_get_max_threads()) : 1; }

}  // namespace sievemm
