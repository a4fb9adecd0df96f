#include "cuda/plan/scheduler.hpp"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "cuda/device/scheduler/groups.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/grouped.hpp"
#include "plan/problems.hpp"

namespace sievemm::plan {
namespace {

using kernels::Schedule;
using kernels::Segment;
using kernels::u32;

std::vector<Segment> segments_of(const auto& schedule, u32 cta) {
  std::vector<Segment> segments;
  kernels::SegmentWalk walk(schedule, cta);
  for (Segment segment{}; walk.next(segment);) segments.push_back(segment);
  return segments;
}

/// All that the kernels rely on.
void expect_sound(const auto& schedule, u32 tiles, bool may_idle) {
  std::vector<int> visits(std::size_t{tiles} * schedule.k_tiles);
  std::set<std::pair<u32, bool>> slots;
  for (u32 cta = 0; cta < schedule.ctas; ++cta) {
    const std::vector<Segment> segments = segments_of(schedule, cta);
    ASSERT_TRUE(may_idle || !segments.empty());
    for (const Segment& segment : segments) {
      for (u32 k_tile = segment.first_k_tile; k_tile < segment.end_k_tile; ++k_tile)
        ++visits.at(segment.tile * schedule.k_tiles + k_tile);
      if (segment.k_tiles() == schedule.k_tiles) continue;
      ASSERT_TRUE(slots.emplace(cta, segment.first_k_tile == 0).second) << "two parts in one slot";
      u32 next_step = 0;
      for (u32 sharer = schedule.first_sharer(segment.tile, cta); sharer < schedule.end_sharer(segment.tile, cta);
           ++sharer) {
        ASSERT_EQ(schedule.segment_of(sharer, segment.tile).first_k_tile, next_step);
        next_step = schedule.segment_of(sharer, segment.tile).end_k_tile;
      }
      ASSERT_EQ(next_step, schedule.k_tiles);
    }
  }
  EXPECT_THAT(visits, ::testing::Each(1));
}

void expect_sound(const Schedule& schedule) { expect_sound(schedule, schedule.tiles(), false); }

TEST(Scheduler, AGroupedProductCutsOnlyItsLastWave) {
  for (const u32 ctas : {1, 66, 132, 264}) {
    for (const u32 k_tiles : {1, 3, 16, 57}) {
      for (u32 tiles = 0; tiles < 3 * ctas; tiles += 1 + tiles / 16) {
        const auto schedule = kernels::GroupSchedule::of(tiles, k_tiles, ctas, ctas * 3 / 4);
        expect_sound(schedule, tiles, true);
        ASSERT_LE(tiles - schedule.whole_tiles, ctas * 3 / 4);
        ASSERT_LE(schedule.run_k_tiles, k_tiles) << "a run would cross three tiles";
      }
    }
  }
}

TEST(Scheduler, AGroupedProductsBlocksSuitTheTokensThatAMatrixExpects) {
  const auto width = [](std::int64_t tokens) {
    Problem problem = dense_problem(1536, 2048, tokens);
    problem.grouping = {128, 8 * tokens};
    return choose_grouped(problem).config.tokens;
  };
  EXPECT_LE(width(1), 16);
  EXPECT_THAT(width(256), ::testing::AllOf(::testing::Ge(24), ::testing::Le(64)));
  EXPECT_GE(width(2048), 128);
}

TEST(Scheduler, EveryStepIsTakenOnceAndScratchMemoryIsEnough) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<int>(random() % most) + 1; };
  for (int trial = 0; trial < 300; ++trial) {
    const kernels::Config config = default_configs()[random() % default_configs().size()];
    const int m = up_to(1 << up_to(15));
    const int k = up_to(1 << up_to(14)) - 1;
    const int n = up_to(config.tokens * up_to(12));
    const auto density = [](std::int64_t row) { return static_cast<double>(row * 7 % 11) / 10; };
    const Work planned(TestProblem(m, k, n, density), config);
    const Work fewer(TestProblem(m, k, up_to(n), density), config);
    std::vector<Choice> choices = choices_for(config);
    choices.push_back(choices_for(config, up_to(8)).at(0));
    for (const Choice& choice : choices) {
      SCOPED_TRACE(::testing::Message() << m << "x" << k << "x" << n << " in trial " << trial);
      for (const Work* work : {&planned, &fewer}) {
        const Schedule schedule = make_schedule(*work, choice.sharing, choice.parts);
        expect_sound(schedule);
        EXPECT_LE(partial_sum_bytes(schedule, config).total(), max_partial_sum_bytes(planned, choice));
      }
    }
  }
}

TEST(Scheduler, TilesCoverTheOutputInBands) {
  const Schedule schedule =
      make_schedule(Work(TestProblem(640, 256, 88), default_configs().front()), Sharing::whole_tiles, 1);
  std::set<std::pair<u32, u32>> places;
  for (u32 tile = 0; tile < schedule.tiles(); ++tile) {
    const kernels::TileCoord coord = schedule.coord(tile);
    EXPECT_LT(coord.row_block, 5U);
    EXPECT_LT(coord.token_block, tile < 5 * kernels::kRasterWidth ? kernels::kRasterWidth : 11U);
    places.emplace(coord.row_block, coord.token_block);
  }
  EXPECT_EQ(places.size(), 5U * 11);
}

TEST(Scheduler, StreamKGivesFewerKTilesToCtasWithDenserTiles) {
  const TestProblem problem(16384, 8192, 8, [](std::int64_t row) { return row < 64 ? 1.0 : 0.1; });
  const Schedule schedule = make_schedule(Work(problem, default_configs().front()), Sharing::stream_k, 1);
  const auto steps_of = [&](u32 cta) {
    u32 k_tiles = 0;
    for (const Segment& segment : segments_of(schedule, cta)) k_tiles += segment.k_tiles();
    return k_tiles;
  };
  EXPECT_GE(schedule.ctas, 128U);
  EXPECT_LT(2 * steps_of(0), steps_of(schedule.ctas - 2));
}

TEST(Scheduler, EverySmOfALargerGpuGetsACta) {
  for (const int sms : {148, 188}) {
    Problem problem = dense_problem(65536, 4096, 8);
    problem.multiprocessors = sms;
    EXPECT_EQ(make_schedule(Work(problem, default_configs(problem.operands).front()), Sharing::whole_tiles, 1).ctas,
              sms);
  }
}

}  // namespace
}  // namespace sievemm::plan
