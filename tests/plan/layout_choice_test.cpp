#include "cuda/plan/layout_choice.hpp"

#include <gmock/gmock.h>

#include <array>

namespace sievemm::plan {
namespace {

using enum Layout;
using ::testing::ElementsAre;
using Tokens = std::vector<std::int64_t>;

constexpr std::array<std::pair<int, int>, 4> kLayers = {{{4096, 4096}, {14336, 4096}, {4096, 14336}, {28672, 8192}}};

/// f16 weights without a pattern.
LayoutProblem sparse_layer(std::int64_t rows, std::int64_t columns, double sparsity, int compute_capability = 90) {
  return {.rows = rows,
          .columns = columns,
          .density = 1 - sparsity,
          .violating_share = 1,
          .layouts = {dense, bitmap, gather},
          .gpu = typical_gpu(compute_capability).value_or(Gpu{})};
}

LayoutProblem with_pattern(LayoutProblem problem) {
  problem.violating_share = 0;
  problem.layouts.insert(two_of_four);
  return problem;
}

std::vector<Layout> chosen_layouts(LayoutProblem problem, const Tokens& tokens = {}) {
  problem.expected_tokens = tokens;
  return choose_layouts(problem).layouts;
}

TEST(LayoutChoice, FollowsTheSparsityAndThePattern) {
  for (const auto& [m, k] : kLayers) {
    SCOPED_TRACE(::testing::Message() << m << "x" << k);
    EXPECT_THAT(chosen_layouts(sparse_layer(m, k, 0)), ElementsAre(dense));
    EXPECT_THAT(chosen_layouts(sparse_layer(m, k, 0.3)), ElementsAre(bitmap));
    EXPECT_THAT(chosen_layouts(sparse_layer(m, k, 0.7)), ElementsAre(bitmap));
    for (const Tokens& tokens : {Tokens{}, {1}, {16}, {64}, {2048}}) {
      EXPECT_THAT(chosen_layouts(with_pattern(sparse_layer(m, k, 0.5)), tokens), ElementsAre(two_of_four));
    }
  }
}

TEST(LayoutChoice, ABatchOfSmallMatricesIsWeighedAsOneLaunch) {
  for (const auto& [m, k] : {std::pair{1536, 2048}, {2048, 768}, {256, 512}}) {
    LayoutProblem experts = sparse_layer(m, k, 0.5);
    experts.matrices = 128;
    experts.layouts.erase(gather);
    for (const Tokens& tokens : {Tokens{}, {1, 16, 128}})
      EXPECT_THAT(chosen_layouts(experts, tokens), ElementsAre(bitmap)) << m;
    EXPECT_EQ(layout_us(experts, bitmap, 16), layout_us(sparse_layer(128L * m, k, 0.5), bitmap, 16));
  }
}

TEST(LayoutChoice, SplitTakesAFewStraysAndTheBitmapMany) {
  for (const auto& [m, k] : kLayers) {
    LayoutProblem problem = sparse_layer(m, k, 0.5);
    problem.layouts.insert(split);
    EXPECT_THAT(chosen_layouts(problem), ElementsAre(bitmap));
    problem.violating_share = 0.01;
    EXPECT_THAT(chosen_layouts(problem), ElementsAre(split));
  }
}

TEST(LayoutChoice, HoldsOnlyWhatTheExpectedTokensUse) {
  const LayoutProblem problem = sparse_layer(14336, 4096, 0.97);
  EXPECT_THAT(chosen_layouts(problem), ElementsAre(gather, bitmap));
  EXPECT_THAT(chosen_layouts(problem, {8, 0, 1}), ElementsAre(gather));
  EXPECT_THAT(chosen_layouts(problem, {128}), ElementsAre(bitmap));
  EXPECT_THAT(chosen_layouts(problem, {128, 1}), ElementsAre(gather, bitmap));
  EXPECT_EQ(fastest_layout(problem, std::array{gather, bitmap}, 1), gather);
  EXPECT_EQ(fastest_layout(problem, std::array{gather, bitmap}, 128), bitmap);
}

TEST(LayoutChoice, NeverTakesMoreMemoryThanDenseNorMakesPromptsSlow) {
  for (const int architecture : {80, 86, 89, 90}) {
    for (const double sparsity : {0.0, 0.05, 0.5, 0.8, 0.9, 0.99, 1.0}) {
      const LayoutEstimate choice = choose_layouts(sparse_layer(4096, 4096, sparsity, architecture));
      EXPECT_LE(choice.bytes, (choice.layouts.size() > 1 ? 0.58 : 1) * static_cast<double>(choice.dense_bytes));
      EXPECT_GE(choice.products.back().speedup(), 1 / 1.5);
    }
  }
}

TEST(LayoutChoice, ASmallMatrixGoesByItsPattern) {
  for (const int rows : {0, 1, 300}) {
    EXPECT_THAT(chosen_layouts(sparse_layer(rows, 100, 0)), ElementsAre(dense));
    EXPECT_THAT(chosen_layouts(sparse_layer(rows, 100, 0.5)), ElementsAre(bitmap));
    EXPECT_THAT(chosen_layouts(with_pattern(sparse_layer(rows, 100, 0.9))), ElementsAre(two_of_four));
  }
}

TEST(LayoutChoice, AmongProductsAsShortAsALaunchTheSmallestWins) {
  EXPECT_THAT(chosen_layouts(sparse_layer(1024, 1024, 0.7), {1, 16}), ElementsAre(bitmap));
}

TEST(LayoutChoice, AVastMatrixTakesTheOnlyLayoutThatFits) {
  EXPECT_THAT(chosen_layouts(sparse_layer(1 << 30, 1 << 30, 1 - 1e-10), {1 << 30}), ElementsAre(gather));
  const LayoutEstimate full = choose_layouts(sparse_layer(1 << 30, 1 << 30, 0));
  EXPECT_FALSE(full.fits || full.dense_is_best());
}

TEST(LayoutCost, AFewZerosDoNotSpeedUpAPrompt) {
  for (const auto& [m, k] : {kLayers[0], kLayers[1], kLayers[2], kLayers[3], {8192, 4096}}) {
    const LayoutProblem problem = sparse_layer(m, k, 0.2);
    EXPECT_GT(layout_us(problem, bitmap, 2048), layout_us(problem, dense, 2048)) << m << "x" << k;
  }
}

// The choice compares layouts with each other, so their estimates must be right in microseconds.
TEST(LayoutCost, IsNearTheTimesRecordedOnAnH100) {
  struct Recorded {
    Layout layout;
    double sparsity;
    int tokens;
    std::array<double, 4> us;
  };
  for (const Recorded& one : {Recorded{bitmap, 0.5, 16, {8.1, 24.3, 23.5, 93.2}},
                              {bitmap, 0.7, 16, {6.8, 18.4, 17.4, 63.9}},
                              {bitmap, 0.5, 128, {12.7, 29.7, 31.0, 111}},
                              {bitmap, 0.5, 2048, {104, 343, 330, 1436}},
                              {dense, 0, 16, {12.8, 39.2, 38.7, 150}},
                              {dense, 0, 256, {20.0, 48.9, 54.8, 190}},
                              {dense, 0, 2048, {95.0, 317, 308, 1260}},
                              {two_of_four, 0.5, 16, {7.8, 22.2, 22.5, 87.3}},
                              {two_of_four, 0.5, 128, {11.1, 24.7, 28.8, 92.8}},
                              {two_of_four, 0.5, 2048, {63.0, 248, 238, 929}}}) {
    for (std::size_t i = 0; i < kLayers.size(); ++i) {
      const LayoutProblem problem = with_pattern(sparse_layer(kLayers[i].first, kLayers[i].second, one.sparsity));
      EXPECT_NEAR(layout_us(problem, one.layout, one.tokens), one.us[i], 0.15 * one.us[i]) << name(one.layout);
    }
  }
}

}  // namespace
}  // namespace sievemm::plan
