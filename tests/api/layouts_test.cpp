// Layout::automatic, from the survey of a matrix to the plan that runs.
#include "api/on_device.hpp"
#include "cuda/passes/pattern.hpp"
#include "sparsity/survey.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

using ::testing::ElementsAre;
using Automatic = OnDevice;

/// Ones in the first column of each group. Four groups are full: two in one tile, and one in each of two others.
int with_four_full_groups(std::int64_t row, std::int64_t column) {
  const std::pair group(row, column / 4);
  for (const std::pair<std::int64_t, std::int64_t>& full : {std::pair{0L, 0L}, {63, 7}, {64, 0}, {129, 74}}) {
    if (group == full) return 1;
  }
  return column % 4 == 0 ? 1 : 0;
}

TEST_P(Automatic, TheSurveyCountsNonzerosAndCrowdedTilesInAnyTypeAndOrder) {
  const auto survey = [&](const Tensor& w, Pattern pattern, int tile_columns) {
    return device.is_cuda() ? gpu::survey(w, pattern, tile_columns, nullptr) : survey_on_host(w, pattern, tile_columns);
  };
  const Fill exchanged = [](auto column, auto row) { return with_four_full_groups(row, column); };
  for (const DType dtype : {DType::f16, DType::f32, DType::s8, DType::e2m1}) {
    const Tensor by_column = filled(299, 130, exchanged, dtype);
    for (const Tensor& w :
         {filled(130, 299, with_four_full_groups, dtype), reshaped(by_column, {130, 299}, {1, 130})}) {
      for (const int tile_columns : {32, 64, 128}) {
        // The last group is one column short.
        EXPECT_EQ(survey(w, Pattern::two_of_four, tile_columns), (Survey{130 * 75 + 11, 3, 7})) << name(dtype);
      }
    }
  }
  const Tensor pairs = filled(65, 96, groups_of({1, 1, 0, 0}), DType::f32);
  EXPECT_EQ(survey(pairs, Pattern::two_of_four, 32).violating_tiles, 0);
  EXPECT_EQ(survey(pairs, Pattern::one_of_two, 32), (Survey{65 * 48, 6, 65 * 24}));
}

TEST_P(Automatic, AWeightHoldsWhatTheEstimateTold) {
  for (const Fill& fill : {random_integers(1, 1), random_integers(0.3, 1), two_of_four()}) {
    const Tensor w = filled(1024, 2048, fill);
    const LayoutEstimate told = estimate_layout(w, {.device = device, .tokens = {16}});
    const Weight weight(w, {.tokens = {16}});
    EXPECT_EQ(weight.layouts(), told.layouts);
    EXPECT_NEAR(weight.bytes(), told.bytes,
                device.is_cuda() || weight.layout() == Layout::gather ? 0.01 * told.bytes : 0);
    EXPECT_EQ(weight.bytes(weight.layout()), weight.bytes());
    EXPECT_EQ(Plan(weight, {.tokens = 16}).layout(), weight.layout());
    EXPECT_FALSE(weight.in_place());
  }
}

TEST_P(Automatic, ANegativeTokenCountIsRefused) {
  EXPECT_THAT([&] { Weight(ones(4, 4), {.tokens = {16, -1}}); }, is_refused_with("-1 tokens"));
  EXPECT_THAT([&] { estimate_layout(ones(4, 4), {.tokens = {-1}}); }, is_refused_with("-1 tokens"));
}

INSTANTIATE_TEST_SUITE_P(On, Automatic, OnDevice::both(), OnDevice::label);

TEST(Estimate, TakesTheHybridLayoutForScatteredNonzerosButNotForBlocksOfThem) {
  const auto layouts_for = [](const Fill& fill) {
    return estimate_layout(tensor_of(DType::f16, 4096, 4096, fill), {.tokens = {64}}).layouts;
  };
  EXPECT_THAT(layouts_for(random_integers(0.1, 1)), ElementsAre(Layout::hybrid));
  EXPECT_THAT(layouts_for([](auto row, auto column) { return (row + column / 8) % 10 == 0; }),
              ElementsAre(Layout::bitmap));
}

TEST(Survey, IsTheSameInEachStoredFormAndInBlocks) {
  const Tensor w = tensor_of(DType::f16, 2100, 2100, random_integers(0.06, 1));
  const Survey expected = survey_on_host(convert(w.transposed(), DType::f16), Pattern::two_of_four, 64);
  EXPECT_EQ(expected.nonzeros, statistics(w).nonzeros);
  for (const FormKind form : {FormKind::bitmask, FormKind::csr}) {
    EXPECT_EQ(survey_on_host(to_form(w.transposed(), form), Pattern::two_of_four, 64), expected);
  }
  EXPECT_EQ(survey_on_host(w.transposed(), Pattern::two_of_four, 64), expected);
}

using GpuAutomatic = GpuTest;

TEST_F(GpuAutomatic, AVerySparseWeightHoldsTwoLayoutsAndEachPlanTakesOne) {
  for (const auto& [tokens, layout] : {std::pair{1, Layout::gather}, {128, Layout::hybrid}}) {
    const ExactTest exact({.m = 8192, .k = 4096, .n = tokens, .w = random_integers(0.03, 1)}, cuda());
    const Weight weight = Weight(copy_to(exact.w(), cuda())).clone();
    ASSERT_THAT(weight.layouts(), ElementsAre(Layout::gather, Layout::hybrid));
    EXPECT_EQ(weight.bytes(), weight.bytes(Layout::gather) + weight.bytes(Layout::hybrid));
    EXPECT_EQ(weight.nonzeros(), statistics(exact.w()).nonzeros);
    EXPECT_EQ(Plan(weight, {.tokens = tokens, .split_k = 1}).layout(), Layout::hybrid);
    const Plan plan(weight, {.tokens = tokens});
    EXPECT_EQ(plan.layout(), layout);
    EXPECT_TRUE(
        exact.is_passed_by([&](const auto& x, const auto& y, const auto& options) { plan.run(x, y, options); }));
  }
}

}  // namespace
}  // namespace sievemm::testing
