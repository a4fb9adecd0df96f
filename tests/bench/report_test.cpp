#include "bench/report.hpp"

#include <gmock/gmock.h>

namespace sievemm::bench {
namespace {

using ::testing::HasSubstr;

Row timed(double sparsity, std::int64_t tokens, double speedup) {
  return {.provider = kOwnProvider,
          .problem = {1000, 1000, tokens, {}},
          .sparsity = sparsity,
          .weight_bytes = 996'000,
          .verification = Verification{},
          .us = 4,
          .speedup = speedup};
}

TEST(BenchReport, MeansAreGeometricBySparsityAndTokens) {
  std::vector rows{timed(0.5, 1, 1), timed(0.501, 1, 4), timed(0.5, 8, 16), timed(0.7, 1, 3), timed(0.7, 1, 100)};
  rows[1].weights = "a real mask";
  rows[4].control = true;
  const auto is_mean = [](double sparsity, std::optional<std::int64_t> tokens, double speedup, int cases) {
    return ::testing::FieldsAre(sparsity, tokens, ::testing::DoubleEq(speedup), cases);
  };
  EXPECT_THAT(summarize(rows),
              ::testing::ElementsAre(is_mean(0.5, {}, 4, 3), is_mean(0.5, 1, 2, 2), is_mean(0.5, 8, 16, 1),
                                     is_mean(0.7, {}, 3, 1), is_mean(0.7, 1, 3, 1)));
}

TEST(BenchReport, ShowsTheShareOfTheFloorAndDisclosesTheCapOnCopies) {
  const Report report{cuda(), "a GPU", {2, 1e12}, {timed(0.5, 1, 1.5)}};
  EXPECT_THAT(table_row(report, report.rows[0]), ::testing::ContainsRegex("4.00 +- +1.50x +1.00 +75% +ok"));
  EXPECT_THAT(table_foot(report), HasSubstr("only 128 copies"));
}

TEST(BenchReport, AFileNameStaysText) {
  Report report{cpu(), "a CPU", {0, 1e9}, {timed(0.5, 1, 1)}};
  report.rows[0].weights = "=1+\"2\",.smtx";
  EXPECT_THAT(to_csv(report), HasSubstr(",\"'=1+\"\"2\"\",.smtx\","));
}

}  // namespace
}  // namespace sievemm::bench
