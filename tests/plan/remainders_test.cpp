#include "cuda/layouts/split/remainders.hpp"

#include <gmock/gmock.h>

#include "cuda/plan/planner.hpp"
#include "cuda/plan/scheduler.hpp"
#include "plan/problems.hpp"

namespace sievemm::plan {
namespace {

constexpr kernels::Operands kF16{Layout::split};

double best_us(const Problem& problem) { return std::ranges::min(estimates(problem, {}), {}, &Estimate::us).us; }

TEST(Remainders, AreCountedForEachStepOfABlockOrTeam) {
  const SplitProblem problem(kF16, 250, 250, 8, [](auto row, auto column) { return row >= 1 && column >= row; });
  EXPECT_EQ(violating_share(problem), 6.0 / 16);
  kernels::Config config{.operands = kF16, .rows = 128, .columns = 128, .stage_columns = 128};
  EXPECT_THAT(remainders_in_k_tiles(problem, config), ::testing::ElementsAre(1, 2, 0, 3));
  config.multicast_ctas = 2;
  EXPECT_THAT(remainders_in_k_tiles(problem, config), ::testing::ElementsAre(1, 3));
}

TEST(Remainders, RaiseTheEstimateFromThatOfTwoOfFourWithOrWithoutTheirPlaces) {
  for (const int capability : {80, 90}) {
    for (const std::int64_t tokens : {16, 2048}) {
      const auto us = [&](int percent, bool has_places) {
        SplitProblem problem(kF16, 14336, 4096, tokens,
                             [&](auto row, auto column) { return (row * 64 + column) * 37 % 100 < percent; });
        problem.target = target_of(capability);
        if (!has_places) problem.tile_offsets = {};
        return best_us(problem);
      };
      Problem plain = sparse_problem(kernels::Type::f16, 14336, 4096, tokens);
      plain.target = target_of(capability);
      EXPECT_NEAR(us(0, true) / best_us(plain), 1, 1e-6);
      EXPECT_GT(us(1, true), us(0, true));
      EXPECT_NEAR(us(100, true) / us(0, true), 2, 0.4);
      EXPECT_NEAR(us(10, false) / us(10, true), 1, 0.05);
    }
  }
}

TEST(Remainders, ShortenTheRunsThatStreamKCuts) {
  const SplitProblem problem(kF16, 14336, 4096, 8, [](auto row, auto /*column*/) { return row < 112; });
  const Work work(problem, default_configs(kF16).front());
  const kernels::Schedule schedule = make_schedule(work, Sharing::stream_k, 1);
  const auto steps_of = [&](kernels::u32 cta) {
    const auto unit = [&](kernels::Cut cut) { return static_cast<double>(cut.tile * schedule.k_tiles + cut.k_tile); };
    return unit(schedule.cut(cta + 1)) - unit(schedule.cut(cta));
  };
  EXPECT_NEAR(steps_of(schedule.ctas - 2) / steps_of(0), 2.2, 0.3);
}

}  // namespace
}  // namespace sievemm::plan
