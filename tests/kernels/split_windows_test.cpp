// A model of how the kernels find a split matrix's remainders.
#include "cuda/layouts/split/windows.hpp"

#include <gmock/gmock.h>

#include <array>

#include "cuda/plan/scheduler.hpp"
#include "kernels/split_configs.hpp"
#include "plan/problems.hpp"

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
  const kernels::split::KTileShape tiles{static_cast<u32>(config.row_tiles()), static_cast<u32>(config.stage_atoms())};
  kernels::split::WindowWalk walk(schedule, block / config.multicast_ctas);
  std::vector<u32> k_tiles;
  for (Segment window{}; (window = walk.next(tiles.window_k_tiles())).k_tiles() > 0;) {
    const u32 top =
        (schedule.coord(window.tile).row_block * config.multicast_ctas + block % config.multicast_ctas) * tiles.rows;
    std::array<kernels::u64, kWarpThreads> offsets{};
    u32 broken = 0;
    for (u32 lane = 0; lane < kWarpThreads; ++lane) {
      offsets.at(lane) = tiles.look_up(w, window, top, lane);
      broken |= (offsets.at(lane) != 0 ? 1U : 0U) << lane;
    }
    for (u32 k_tile = window.first_k_tile; k_tile < window.end_k_tile; ++k_tile) {
      k_tiles.push_back(k_tile);
      for (u32 coord = 0; coord < kWarpThreads; ++coord) {
        if ((tiles.in_k_tile(broken, window, k_tile) >> coord & 1) == 0) continue;
        const u32 tile = (top + coord / tiles.atoms) * w.column_tiles + k_tile * tiles.atoms + coord % tiles.atoms;
        ++visits.at(tile);
        ASSERT_EQ(offsets.at(tiles.first_lane(window, k_tile) + coord), w.offsets[tile]);
      }
    }
  }
  // The producer of X and the consumer warps walk whole segments.
  std::vector<u32> expected;
  kernels::SegmentWalk segments(schedule, block / config.multicast_ctas);
  for (Segment segment{}; segments.next(segment);) {
    for (u32 k_tile = segment.first_k_tile; k_tile < segment.end_k_tile; ++k_tile) expected.push_back(k_tile);
  }
  ASSERT_EQ(k_tiles, expected);
}

void expect_each_remainder_once(const plan::SplitProblem& problem, const plan::Choice& choice) {
  const Schedule schedule = plan::make_schedule(plan::Work(problem, choice.config), choice.sharing, choice.parts);
  std::vector<u32> visits(problem.offsets.size());
  for (u32 block = 0; block < schedule.ctas * choice.config.multicast_ctas; ++block) {
    load_block(problem.matrix(), choice.config, schedule, block, visits);
  }
  for (std::size_t tile = 0; tile < visits.size(); ++tile) {
    ASSERT_EQ(visits[tile], problem.offsets[tile] != 0 ? schedule.token_blocks : 0) << tile;
  }
}

TEST(SplitWindows, EveryRemainderReachesItsPlaceOnceForEachBlockOfTokens) {
  for (const Config& config : SplitConfigs().quick) {
    if (config.is_sm80()) continue;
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

TEST(SplitWindows, TheSm80KernelTakesAKTileAgainIfItTouchesAViolatingTile) {
  const plan::SplitProblem problem({Layout::split}, 150, 200, 1,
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
