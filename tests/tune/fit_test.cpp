#include "tune/fit.hpp"

#include <gmock/gmock.h>

#include "cuda/layouts/ops.hpp"
#include "sievemm/error.hpp"

namespace sievemm::tune {
namespace {

/// What the layout would take on a GPU with these rates.
std::vector<Timed> timings_under(Layout layout, const plan::TrialRates& truth) {
  const gpu::Mask mask = gpu::ops_of(layout).typical_masks.front();
  std::vector<Timed> timings;
  for (const std::int64_t rows : {1024, 4096}) {
    for (const std::int64_t tokens : {8, 128}) {
      Timed timed{layout, {1, rows, 2048, 1 - mask.sparsity, mask.strays}, tokens};
      timed.problem.gpu = plan::typical_gpu(90).value();
      plan::LayoutProblem real = timed.problem;
      real.trial_rates = &truth;
      for (const auto& [way, us] : gpu::ops_of(layout).ways(real, tokens)) timed.us[way] = us;
      timings.push_back(timed);
    }
  }
  return timings;
}

plan::TrialRates scaled(Layout layout, std::string_view rate, double factor) {
  const std::span<const plan::Rate> own = gpu::ops_of(layout).rates;
  std::vector rates(own.begin(), own.end());
  std::ranges::find(rates, rate, &plan::Rate::name)->value *= factor;
  return {{layout, rates}};
}

TEST(Fit, FollowsAKernelThatHasBecomeSlower) {
  for (const auto& [layout, rate] :
       {std::pair{Layout::dense, "cluster_us"}, {Layout::bitmap, "expand_us"}, {Layout::gather, "launch_us"}}) {
    SCOPED_TRACE(rate);
    const std::vector<Timed> timings = timings_under(layout, scaled(layout, rate, 3));
    const Score before = score(layout, timings, {});
    const Score after = score(layout, timings, {{layout, fit_rates(layout, timings, {})}});
    EXPECT_EQ(before.products, 4);
    EXPECT_GT(before.way_error, 0.05);
    EXPECT_LT(after.way_error, before.way_error / 3);
    EXPECT_LT(after.regret, 0.01);
  }
}

TEST(Fit, KeepsARateThatTheTimingsSayNothingOf) {
  const std::vector<Timed> timings = timings_under(Layout::bitmap, scaled(Layout::bitmap, "expand_us", 2));
  const plan::TrialRates fitted{{Layout::bitmap, fit_rates(Layout::bitmap, timings, {})}};
  EXPECT_EQ(plan::Rates(Layout::bitmap, &fitted)["expand_8_bit"], plan::Rates(Layout::bitmap, nullptr)["expand_8_bit"]);
}

TEST(Fit, TheRegretIsTheChoiceOverTheBestAndAnUntimedChoiceIsNotFree) {
  std::vector<Timed> timings = {timings_under(Layout::dense, {}).front()};
  EXPECT_EQ(score(Layout::dense, timings, {}).regret, 0);
  auto& times = timings[0].us;
  const auto by_time = [](const auto& way) { return way.second; };
  const auto chosen = std::ranges::min_element(times, {}, by_time);
  std::ranges::max_element(times, {}, by_time)->second = chosen->second / 2;
  EXPECT_DOUBLE_EQ(score(Layout::dense, timings, {}).regret, std::log(2));
  times.erase(chosen);
  EXPECT_GT(score(Layout::dense, timings, {}).regret, 0.2);
  times = {{"a kernel that is gone", 1}};
  EXPECT_EQ(score(Layout::dense, timings, {}).products, 0);
}

TEST(Fit, TimingsComeBackFromTheirText) {
  const std::vector<Timed> timings = timings_under(Layout::split, {});
  const std::vector<Timed> read = parse_timings(timings_text(timings));
  ASSERT_EQ(read.size(), timings.size());
  EXPECT_EQ(read.back().us, timings.back().us);
  EXPECT_EQ(score(Layout::split, read, {}).way_error, 0);
}

TEST(Fit, ChangesOnlyTheNumbersOfASource) {
  const std::string source = "{\"cluster_us\", 1},  // why\n{\"large_cluster_us\", 2.50},\n";
  EXPECT_EQ(with_rates(source, std::vector<plan::Rate>{{"large_cluster_us", 62500}, {"cluster_us", 0.125}}),
            "{\"cluster_us\", 0.125},  // why\n{\"large_cluster_us\", 62500},\n");
  EXPECT_THROW(with_rates(source, std::vector<plan::Rate>{{"wait_us", 1}}), InputError);
}

}  // namespace
}  // namespace sievemm::tune
