#include "cuda/plan/planner.hpp"

#include "cuda/plan/candidates.hpp"
#include "cuda/plan/scheduler.hpp"
#include "plan/problems.hpp"
#include "support/expect.hpp"

namespace sievemm::plan {
namespace {

using testing::is_refused_with;

TEST(Planner, PicksADefaultConfigThatFillsMostOfTheGpu) {
  for (const auto& [m, k] : {std::pair{4096, 4096}, {14336, 4096}, {4096, 14336}, {28672, 8192}, {8960, 8192}}) {
    for (const int n : {1, 9, 32, 33, 128, 200, 2048, 8192}) {
      const TestProblem problem(m, k, n);
      const Choice choice = choose(problem, {});
      EXPECT_THAT(default_configs(), ::testing::Contains(choice.config));
      EXPECT_GE(make_schedule(Work(problem, choice.config), choice.sharing, choice.parts).ctas, 112U)
          << m << "x" << k << "x" << n << ": " << describe(choice);
      EXPECT_EQ(choice.config.blocks_per_sm, n <= 32 ? 2 : 1);
    }
  }
}

TEST(Planner, AModelsLayersAllTakeHalfOfAnSmOrAllAWholeOne) {
  for (const auto& [m, k] : {std::pair{6144, 4096}, {4096, 4096}, {14336, 4096}, {4096, 14336}}) {
    for (const int n : {1, 32, 64, 128, 256}) {
      const Choice dense = choose(dense_problem(m, k, n), {});
      const Choice sparse = choose(sparse_problem(kernels::Type::f16, m, k, n), {});
      EXPECT_EQ(dense.config.blocks_per_sm, n <= 32 ? 2 : 1) << m << "x" << k << "x" << n << ": " << describe(dense);
      EXPECT_EQ(sparse.config.blocks_per_sm, n <= 64 ? 2 : 1) << m << "x" << k << "x" << n << ": " << describe(sparse);
    }
  }
}

TEST(Planner, GivesAMiddlingDenseProductOneWaveOfWholeTiles) {
  for (const auto& [side, n] : {std::pair{1024, 2048}, {2048, 512}, {2048, 1024}, {4096, 256}, {4096, 512}}) {
    const Problem problem = dense_problem(side, side, n);
    const Choice choice = choose(problem, {});
    EXPECT_EQ(Work(problem, choice.config).tiles() * choice.config.multicast_ctas, 128) << describe(choice);
    EXPECT_EQ(choice.parts, 1) << describe(choice);
  }
}

TEST(Planner, GivesAnFp8CubeOneTileForEachWarpgroupWhereTheWavesAllow) {
  Problem cube = dense_problem(4096, 4096, 4096);
  cube.operands = {Layout::dense, kernels::Type::e4m3, kernels::Type::e4m3, true};
  cube.w_bytes /= 2;
  EXPECT_EQ(choose(cube, {}).config.warpgroup_tiles, 1);
}

TEST(Planner, MultipliesNoEmptyTokensWhereADefaultWidthDividesThem) {
  for (const int n : {160, 224, 320, 448}) {
    const TestProblem bitmap(28672, 8192, n);
    for (const Problem& problem :
         {Problem(bitmap), dense_problem(28672, 8192, n), sparse_problem(kernels::Type::f16, 28672, 8192, n)}) {
      const Choice choice = choose(problem, {});
      EXPECT_EQ(n % choice.config.tokens, 0) << n << ": " << describe(choice);
    }
  }
}

TEST(Planner, SharesOutABitmapsLastWaveWhereItIsHalfEmpty) {
  EXPECT_EQ(choose(TestProblem(28672, 8192, 512), {}).sharing, Sharing::stream_k);
}

TEST(Planner, SharesAnUnevenMaskOutByCost) {
  EXPECT_EQ(choose(TestProblem(16384, 8192, 16), {}).sharing, Sharing::whole_tiles);
  const TestProblem uneven(16384, 8192, 16, [](std::int64_t row) { return row < 32 ? 1.0 : 0.2; });
  EXPECT_EQ(choose(uneven, {}).sharing, Sharing::stream_k);
}

TEST(Planner, TakesEmptyProblems) {
  EXPECT_EQ(choose(TestProblem(0, 0, 1), {}).parts, 1);
  EXPECT_EQ(choose(TestProblem(64, 0, 1), {.split_k = 4}).parts, 1);
}

TEST(Planner, FollowsTheCallersOptions) {
  const TestProblem problem(4096, 4096, 16);
  EXPECT_EQ(describe(choose(problem, {.block = TileShape{192, 40, 256}, .stages = 7, .split_k = 12})),
            "bitmap 192x40x256, 7 stages, split-K 12");
  EXPECT_EQ(describe(choose(problem, {.block = TileShape{64, 16, 512}, .split_k = 3})),
            "bitmap 64x16x512, 2 stages, split-K 3 in a cluster");
  EXPECT_EQ(choose(problem, {.stages = 5}).config.stages, 5);
  EXPECT_EQ(choose(problem, {.split_k = 1}).parts, 1);
}

TEST(Planner, ARefusalNamesTheRuleAndTheNumbers) {
  const auto planning = [](const PlanOptions& options) {
    return [options] { choose(TestProblem(512, 512, 8), options); };
  };
  const auto block = [&](int m, int n, int k) { return planning({.block = TileShape{m, n, k}}); };
  EXPECT_THAT(block(100, 16, 256), is_refused_with("100x16x256", "M is 100", "multiple of 64"));
  EXPECT_THAT(block(0, 0, 0), is_refused_with("M is 0"));
  EXPECT_THAT(block(64, 12, 256), is_refused_with("N is 12", "multiple of 8"));
  EXPECT_THAT(block(64, 2'000'000'000, 256), is_refused_with("up to 256"));
  EXPECT_THAT(block(64, 16, 64), is_refused_with("K is 64", "multiple of 256"));
  EXPECT_THAT(block(192, 16, 512), is_refused_with("3 warpgroups", "more than the 4"));
  EXPECT_THAT(block(256, 256, 256), is_refused_with("registers"));
  EXPECT_THAT(block(64, 256, 512), is_refused_with("shared memory"));
  EXPECT_THAT(planning({.stages = 1}), is_refused_with("1 stages", "to 16"));
  EXPECT_THAT(planning({.split_k = 0}), is_refused_with("0 ways", "1 to 256"));
  EXPECT_THAT(planning({.block = TileShape{64, 16, 512}, .split_k = 9}), is_refused_with("at most 8 ways"));
}

}  // namespace
}  // namespace sievemm::plan
