#include "tune/report.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/numbers.hpp"
#include "cuda/plan/planner.hpp"
#include "plan/problems.hpp"

namespace sievemm::tune {
namespace {

using ::testing::AllOf;
using ::testing::DoubleEq;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

const plan::Problem kProblem = plan::sparse_problem(kernels::Type::f16, 4096, 1024, 16);

/// The second candidate wins, the third is wrong, and the rest were skipped.
Result result_with(double untuned_us, double tuned_us) {
  Result result{{.provider = "", .problem = {4096, 1024, 16, {}}, .sparsity = 0.5, .weights = "=a,b", .layout = "2:4"},
                ranked_candidates(kProblem),
                {1, untuned_us, tuned_us}};
  for (const int verified : {0, 1}) {
    result.candidates[verified].verification.emplace();
    result.candidates[verified].us = 20 + verified;
  }
  result.candidates[2].verification = {.verdict = Verdict::wrong, .explanation = "It is far off."};
  return result;
}

TEST(Tuner, TheFirstCandidateIsThePlannersChoice) {
  for (const std::int64_t tokens : {1, 16, 64, 300, 2048}) {
    const plan::TestProblem problem(14336, 4096, tokens);
    EXPECT_EQ(plan::describe(ranked_candidates(problem).front().choice), plan::describe(plan::choose(problem, {})));
  }
}

TEST(Tuner, LeavesHalfOfEachSmToTheNextLaunch) {
  const auto has_blocks_of_64_rows = [](std::int64_t rows) {
    return std::ranges::any_of(ranked_candidates(plan::TestProblem(rows, 4096, 8)),
                               [](const Candidate& one) { return one.choice.config.rows == 64; });
  };
  EXPECT_TRUE(has_blocks_of_64_rows(132 * 64L));
  EXPECT_FALSE(has_blocks_of_64_rows(14336));
}

TEST(Tuner, AlsoTakesTheCountsThatMatmulRoundsUpTo) {
  EXPECT_THAT(with_rounded({24, 1, 32, 100, 1, 300}), ElementsAre(1, 24, 32, 100, 128, 300, 320));
}

TEST(TuningReport, TheMeanIsGeometricAndSkipsWhatHasNoRatio) {
  std::vector results{result_with(8, 2), result_with(3, 3), result_with(1, 1)};
  results.back().outcome = {};
  EXPECT_THAT(mean_ratio(results), ::testing::Optional(DoubleEq(2)));
  EXPECT_THAT(table_foot(results), EndsWith(" 2.000\n"));
  EXPECT_THAT(table_row(results.front()), AllOf(HasSubstr(" 8.00 "), HasSubstr(" 2.00 "), HasSubstr(" 4.000 ")));
  EXPECT_THAT(table_row(results.back()), EndsWith("none was verified\n"));
}

TEST(TuningReport, JsonHasTheFreshTimesAndNamesWhatFailed) {
  const std::vector results{result_with(8, 2)};
  const auto json = to_json(results).at(0);
  EXPECT_EQ(json.at("untuned_us"), 8);
  EXPECT_EQ(json.at("tuned_us"), 2);
  EXPECT_EQ(json.at("tuned_kernel"), plan::describe(results[0].candidates[1].choice));
  EXPECT_EQ(json.at("timed"), 2);
  EXPECT_THAT(failures(results[0]), ElementsAre(AllOf(HasSubstr(plan::describe(results[0].candidates[2].choice)),
                                                      EndsWith("is wrong. It is far off."))));
}

TEST(TuningReport, CsvHasALineForEveryCandidate) {
  const std::vector results{result_with(8, 2)};
  const std::string text = to_csv(results);
  const std::vector<std::string_view> lines = split(trim(text), '\n');
  ASSERT_EQ(lines.size(), 1 + results[0].candidates.size());
  EXPECT_THAT(lines[0], EndsWith("estimate_us,us,verdict,untuned,winner"));
  EXPECT_THAT(lines[1], AllOf(HasSubstr(",\"'=a,b\","), EndsWith(",20.0,ok,true,false")));
  EXPECT_THAT(lines[2], EndsWith(",21.0,ok,false,true"));
  EXPECT_THAT(lines[3], EndsWith(",,wrong,false,false"));
  EXPECT_THAT(lines[4], EndsWith(",,,false,false"));
}

}  // namespace
}  // namespace sievemm::tune
