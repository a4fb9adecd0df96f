// Threads that share Weights and Plans, each on a stream of its own, get the same bits from every run.
#include <atomic>
#include <chrono>
#include <future>
#include <random>

#include "stress/subjects.hpp"
#include "support/streams.hpp"

namespace sievemm::testing {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kThreads = 8;
/// Different products that a stream gets before it is waited for, so that their launches overlap.
constexpr int kBurst = 8;

/// A product whose sums round, so that another order of adding them would show.
struct Job {
  Plan plan;
  Tensor x;
  Tensor first;  ///< the first run's Y, on the host
};

Tensor fractions(DType dtype, std::int64_t rows, std::int64_t columns, Device device) {
  const Tensor values = zeros(DType::f32, {rows, columns});
  for (std::int64_t i = 0; i < values.size(); ++i) {
    values.as<float>()[i] = std::ldexp(static_cast<float>(scramble(i) % 4001) - 2000, -8 - static_cast<int>(i % 13));
  }
  return copy_to(convert(values, dtype), device);
}

/// The planner's choice, whole tiles, sums in a cluster and sums through memory; then the sm80 kernel.
std::vector<PlanOptions> ways_to_run(const Subject& subject, std::int64_t tokens) {
  std::vector<PlanOptions> ways{{.tokens = tokens}};
  if (subject.layout == Layout::gather) return ways;
  for (const int parts : {1, 2, 9}) ways.push_back({.tokens = tokens, .split_k = parts});
  ways.push_back({.tokens = tokens, .overlap_launches = false});
  if (subject.dtype != DType::f16) return ways;
  for (const int parts : {1, 3}) ways.push_back({.tokens = tokens, .warp = kWarpShape, .split_k = parts});
  return ways;
}

class Threads : public OnDevice {
 protected:
  void add_jobs(const Subject& subject, std::int64_t m, std::int64_t k) {
    const Weight weight(filled(m, k, subject.w, subject.dtype), {.layout = subject.layout});
    for (const std::int64_t tokens : token_counts_) {
      const ExactTest exact({.m = m, .k = k, .n = tokens, .w = subject.w, .dtype = subject.dtype}, device);
      const Tensor x = fractions(subject.dtype, tokens, k, device);
      const Tensor y = empty(DType::f32, {tokens, m}, device);
      for (const PlanOptions& way : ways_to_run(subject, tokens)) {
        const Plan plan(weight, way);
        EXPECT_TRUE(exact.is_passed_by([&](const auto&... operands) { plan.run(operands...); })) << plan.kernel();
        plan.run(x, y);
        jobs_.push_back({plan, x, copy_to(y, cpu())});
        most_workspace_ = std::max(most_workspace_, plan.workspace_bytes());
        most_results_ = std::max(most_results_, y.size());
      }
    }
  }

  /// Until every thread has seen every job and the time is up, or one has failed. Returns the results compared.
  std::int64_t run_jobs(int thread, Clock::time_point end) {
    const auto stream = new_stream(device);
    // Each job finds the workspace and Y as another left them.
    const Tensor scratch = poisoned_bytes(most_workspace_, device);
    const Tensor results = empty(DType::f32, {kBurst, most_results_}, device);
    const Tensor found = zeros(DType::f32, {most_results_});
    const auto y_of = [&](const Job& job, int slot) {
      return MutableTensorView(results.as<float>() + slot * most_results_, DType::f32, job.first.shape, device);
    };
    std::mt19937 random(thread);
    std::vector<Job> jobs = jobs_;
    std::int64_t compared = 0;
    do {
      std::ranges::shuffle(jobs, random);
      for (std::span<const Job> rest = jobs; !rest.empty() && !failed_;) {
        const auto burst = rest.first(std::min<std::size_t>(kBurst, rest.size()));
        rest = rest.subspan(burst.size());
        for (int slot = 0; const Job& job : burst) {
          const Workspace workspace = random() % 2 == 0 ? Workspace{scratch.data, most_workspace_} : Workspace{};
          const MutableTensorView y = y_of(job, slot++);
          // Repeats keep a GPU busy with all streams at once, which the copies alone would not.
          for (auto runs = 1 + random() % most_repeats_; runs > 0; --runs) {
            job.plan.run(job.x, y, {.workspace = workspace}, stream.get());
          }
        }
        for (int slot = 0; const Job& job : burst) {
          copy(y_of(job, slot++), {found.data, DType::f32, job.first.shape}, stream.get());
          ++compared;
          if (same_bytes(job.first, found)) continue;
          ADD_FAILURE() << "Result " << compared << " of thread " << thread << " differs from the first: Y is "
                        << to_string(job.first.shape) << ", from " << job.plan.kernel();
          failed_ = true;
        }
      }
    } while (Clock::now() < end && !failed_);
    return compared;
  }

 private:
  const std::vector<std::int64_t> token_counts_ = {1, 16, device.is_cuda() ? 150 : 37};
  const unsigned most_repeats_ = device.is_cuda() ? 16 : 1;
  std::vector<Job> jobs_;
  std::size_t most_workspace_ = 0;
  std::int64_t most_results_ = 0;
  std::atomic<bool> failed_ = false;
};

TEST_P(Threads, GetTheSameBitsFromEveryKernel) {
  const std::int64_t scale = device.is_cuda() ? 16 : 1;
  for (const Subject& subject : subjects_in_every_layout()) add_jobs(subject, 100 * scale, 260 * scale);
  // An uneven mask over many rows makes the planner take stream-K. X's odd length has it copied first.
  const Fill uneven = [full = random_integers(0.9, 1), thin = random_integers(0.1, 1)](auto row, auto column) {
    return row % 1000 < 300 ? full(row, column) : thin(row, column);
  };
  add_jobs({Layout::bitmap, uneven}, 580 * scale, 256 * scale - 3);
  add_jobs({Layout::two_of_four, two_of_four(), DType::e4m3}, 64 * scale, 256 * scale);
  add_jobs({Layout::dense, random_integers(0.9, 1), DType::f32}, 32 * scale, 128 * scale);
  ASSERT_FALSE(HasFailure());

  const Clock::time_point end = Clock::now() + std::chrono::seconds(device.is_cuda() ? 60 : 0);
  std::vector<std::future<std::int64_t>> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads[thread] = std::async(std::launch::async, [=, this] { return run_jobs(thread, end); });
  }
  std::int64_t compared = 0;
  for (auto& thread : threads) compared += thread.get();
  std::cout << compared << " results were compared with their first.\n";
}

INSTANTIATE_TEST_SUITE_P(Brief, Threads, ::testing::Values(cpu()), OnDevice::label);
INSTANTIATE_TEST_SUITE_P(SlowStress, Threads, ::testing::Values(cuda()), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
