#include "cuda/layouts/gather/cuts.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace sievemm::plan {
namespace {

using ::testing::SizeIs;
using Tokens = std::vector<std::int64_t>;

GatherProblem gather_layer(std::int64_t rows, std::int64_t columns, double density, int compute_capability = 90) {
  return {rows, columns, std::llround(density * rows * columns), typical_gpu(compute_capability).value_or(Gpu{})};
}

GatherLaunch fastest(const GatherProblem& problem, const Tokens& expected, std::int64_t tokens) {
  return gather_launches(problem, gather_copies(problem, expected), tokens).at(0);
}

TEST(GatherCuts, ALongKIsSplitAmongMoreBlocks) {
  EXPECT_EQ(fastest(gather_layer(4096, 2048, 0.05), {8}, 8).parts, 1);
  EXPECT_EQ(fastest(gather_layer(4096, 4096, 0.05), {8}, 8).parts, 2);
  EXPECT_EQ(fastest(gather_layer(4096, 14336, 0.05), {8}, 8).parts, 8);
}

TEST(GatherCuts, ASecondCopyIsOnlyForTheSparsestWeightsWithFewTokensAndMany) {
  const GatherProblem problem = gather_layer(14336, 4096, 0.01);
  EXPECT_THAT(gather_copies(problem, Tokens{1, 16}), SizeIs(1));
  EXPECT_THAT(gather_copies(problem, Tokens{128, 256}), SizeIs(1));
  EXPECT_THAT(gather_copies(gather_layer(14336, 4096, 0.05), Tokens{1, 128}), SizeIs(1));
  const std::vector copies = gather_copies(problem, Tokens{1, 128});
  ASSERT_THAT(copies, SizeIs(2));
  EXPECT_LT(copies[1].bands, copies[0].bands);
  EXPECT_EQ(fastest(problem, {1, 128}, 1).copy, 0);
  EXPECT_EQ(fastest(problem, {1, 128}, 128).copy, 1);
}

TEST(GatherCuts, EveryProblemHasALaunchThatItsGpuCanRun) {
  for (const int capability : {80, 86, 90}) {
    for (const std::int64_t rows : {0, 1, 5000, 1 << 30}) {
      for (const std::int64_t columns : {0, 1, 20'000, 1 << 30}) {
        for (const double density : {0.0, 1e-7, 1.0}) {
          const GatherLaunch launch = fastest(gather_layer(rows, columns, density, capability), {}, 100);
          EXPECT_TRUE(std::isfinite(launch.us)) << rows << "x" << columns << " at " << density;
          EXPECT_LE(launch.parts, capability == 90 ? kernels::gather::kMaxParts : 1);
        }
      }
    }
  }
}

}  // namespace
}  // namespace sievemm::plan
