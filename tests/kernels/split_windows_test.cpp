// A model of how the kernels find a split matrix's remainders.
#include "kernels/split_windows.hpp"

#include <gmock/gmock.h>

#include <array>

#include "kernels/split_configs.hpp"
#include "plan/problems.hpp"
#include "plan/scheduler.hpp"

namespace sievemm::testing {
namespace {

using kernels::Config;
using kernels::kWarpThreads;
using kernels::Schedule;
using kernels::Segment;
using kernels::TiledMatrix;
using kernels::u32;

/// As one block's producer does it, with `visits` counting the remainders that reach the place of their tile in a
/// stage.
void load_block(const TiledMatrix& w, const Config& config, const Schedule& schedule, u32 block,
                std::vector<u32>& visits) {
  const kernels::split::StepTiles tiles{static_cast<u32>(config.row_tiles()), static_cast<u32>(config.stage_slabs())};
  kernels::split::WindowWalk walk(schedule, block / config.team_blocks);
  std::vector<u32> steps;
  for (Segment window{}; (window = walk.next(tiles.window_steps())).steps() > 0;) {
    const u32 top =
        (schedule.place(window.tile).row_block * config.team_blocks + block % config.team_blocks) * tiles.rows;
    std::array<kernels::u64, kWarpThreads> offsets{};
    u32 broken = 0;
    for (u32 lane = 0; lane < kWarpThreads; ++lane) {
      offsets.at(lane) = tiles.look_up(w, window, top, lane);
      broken |= (offsets.at(lane) != 0 ? 1U : 0U) << lane;
    }
    for (u32 step = window.first_step; step < window.end_step; ++step) {
      steps.push_back(step);
      for (u32 place = 0; place < kWarpThreads; ++place) {
        if ((tiles.in_step(broken, window, step) >> place & 1) == 0) continue;
        const u32 tile = (top + place / tiles.slabs) * w.column_tiles + step * tiles.slabs + place % tiles.slabs;
        ++visits.at(tile);
        ASSERT_EQ(offsets.at(tiles.first_lane(window, step) + place), w.offsets[tile]);
      }
    }
  }
  // The producer of X and the consumer warps walk whole segments.
  std::vector<u32> expected;
  kernels::SegmentWalk segments(schedule, block / config.team_blocks);
  for (Segment segment{}; segments.next(segment);) {
    for (u32 step = segment.first_step; step < segment.end_step; ++step) expected.push_back(step);
  }
  ASSERT_EQ(steps, expected);
}

void expect_each_remainder_once(const plan::SplitProblem& problem, const plan::Choice& choice) {
  const Schedule schedule = plan::make_schedule(plan::Work(problem, choice.config), choice.sharing, choice.parts);
  std::vector<u32> visits(problem.offsets.size());
  for (u32 block = 0; block < schedule.workers * choice.config.team_blocks; ++block) {
    load_block(problem.matrix(), choice.config, schedule, block, visits);
  }
  for (std::size_t tile = 0; tile < visits.size(); ++tile) {
    ASSERT_EQ(visits[tile], problem.offsets[tile] != 0 ? schedule.token_blocks : 0) << tile;
  }
}

TEST(SplitWindows, EveryRemainderReachesItsPlaceOnceForEachBlockOfTokens) {
  for (const Config& config : SplitConfigs().quick) {
    if (config.is_warp_kernel()) continue;
    ASSERT_EQ(plan::broken_rule(config, {}), "");
    for (const auto& [m, k, n] : {std::array{1, 0, 1}, {331, 9001, 3}, {5000, 700, 9 * config.tokens + 1}}) {
      for (const unsigned percent : {0, 4, 100}) {
        const plan::SplitProblem problem(config.operands, m, k, n, [&](auto row, auto column) {
          return scramble(row << 20 | column) % 100 < percent;
        });
        for (const plan::Choice& choice : plan::choices_for(config)) expect_each_remainder_once(problem, choice);
        for (const plan::Choice& choice : plan::choices_for(config, 3)) expect_each_remainder_once(problem, choice);
      }
    }
  }
}

TEST(SplitWindows, TheWarpKernelTakesAStepAgainIfItTouchesABrokenTile) {
  const plan::SplitProblem problem({kernels::Family::split}, 150, 200, 1,
                                   [](auto row, auto column) { return row == 1 && column == 2; });
  constexpr u32 kRows = 48;
  constexpr u32 kColumns = 96;
  for (u32 top = 0; top < 300; top += 16) {
    for (u32 left = 0; left < 400; left += 16) {
      const bool touches = top < 128 && top + kRows > 64 && left < 192 && left + kColumns > 128;
      EXPECT_EQ(kernels::split::has_remainder(problem.matrix(), top, kRows, left, kColumns, 64), touches);
    }
  }
}

}  // namespace
}  // namespace sievemm::testing
