#include "bench/report/report.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "bench/report/baseline.hpp"

namespace sievemm::bench {
namespace {

using ::testing::HasSubstr;

Row timed(double sparsity, std::int64_t tokens, double speedup) {
  return {.provider = kOwnProvider,
          .problem = {1000, 1000, tokens, {}},
          .sparsity = sparsity,
          .weight_bytes = 996'000,
          .bytes = 1'000'000,
          .verification = Verification{},
          .us = 4,
          .speedups = {{"dense", speedup}}};
}

TEST(BenchReport, MeansAreGeometricBySparsityAndTokens) {
  std::vector rows{timed(0.5, 1, 1), timed(0.501, 1, 4), timed(0.5, 8, 16), timed(0.7, 1, 3), timed(0.7, 1, 100)};
  rows[1].weights = "a real mask";
  rows[4].control = true;
  const auto is_mean = [](double sparsity, std::int64_t n, double speedup, int cases) {
    const Tokens tokens{n == 0 ? Tokens::Kind::all : Tokens::Kind::one, n, n};
    return ::testing::FieldsAre("dense", "f16", sparsity, tokens, ::testing::DoubleEq(speedup), cases);
  };
  EXPECT_THAT(summarize(rows),
              ::testing::ElementsAre(is_mean(0.5, 0, 4, 3), is_mean(0.5, 1, 2, 2), is_mean(0.5, 8, 16, 1),
                                     is_mean(0.7, 0, 3, 1), is_mean(0.7, 1, 3, 1)));
}

TEST(BenchReport, EachPeerAndTypeHasMeansForFewTokensAndForMany) {
  Report report{cuda(), "a GPU", {2, 1e12}};
  for (const DType dtype : {DType::f16, DType::e4m3}) {
    for (const auto& [tokens, speedup] : {std::pair(1, 1), {32, 4}, {64, 16}, {128, 1}, {2048, 4}}) {
      Row& row = report.rows.emplace_back(timed(0.5, tokens, 7));
      row.problem.types.operands = dtype;
      row.speedups["sparse"] = speedup;
    }
  }
  std::vector<std::string> groups;
  const auto json = to_json(report);
  for (const auto& group : json["token_groups"]) {
    if (group["peer"] != "sparse") continue;
    groups.push_back(group["dtype"].get<std::string>() + " " + group["n_from"].dump() + "-" + group["n_to"].dump() +
                     " " + std::to_string(group["speedup"].get<float>()).substr(0, 3));
  }
  EXPECT_THAT(groups, ::testing::ElementsAre("e4m3 1-64 4.0", "e4m3 128-2048 2.0", "f16 1-32 2.0", "f16 64-2048 4.0"));
  EXPECT_THAT(table_foot(report), ::testing::ContainsRegex("over dense.*7.00x.*over sparse.*1-32 +1-64 +64-2048"));
}

TEST(BenchReport, ShowsTheShareOfTheFloorAndDisclosesTheCapOnCopies) {
  const Report report{cuda(), "a GPU", {2, 1e12}, {timed(0.5, 1, 1.5)}};
  EXPECT_THAT(table_row(report, report.rows[0]), ::testing::ContainsRegex("4.00[- 0]+1.50x +1.00 +75% memory +ok"));
  EXPECT_THAT(table_foot(report), HasSubstr("only 128 copies"));
}

TEST(BenchReport, TheLimitIsMemoryOrComputeWhicheverTakesLonger) {
  Report report{cuda(), "a GPU", {2, 1e12}, {timed(0.5, 1, 1)}};
  report.peak = {.f32 = 1e13, .tensor_f16 = 1e14, .has_fp8 = true};
  Row& row = report.rows[0];
  row.flops = 3.6e8;
  EXPECT_THAT(table_row(report, row), HasSubstr("90% compute"));
  row.problem.types.operands = DType::e4m3;
  EXPECT_THAT(table_row(report, row), HasSubstr("75% memory"));
  EXPECT_EQ(report.peak.per_second({DType::f32}), 1e13);
  EXPECT_EQ(report.peak.per_second({DType::f32, DType::f32, Precision::tf32}), 5e13);
}

TEST(BenchReport, ShowsHowFarToTrustATime) {
  Report report{cuda(), "a GPU", {2, 1e12}, {timed(0.5, 1, 1)}};
  EXPECT_THAT(table_foot(report), HasSubstr("NVML"));
  report.rows[0].sampling = {7, 168, 0.012, GpuClock{1410, "power"}};
  EXPECT_THAT(table_row(report, report.rows[0]), ::testing::ContainsRegex("1.2% +7 +\\*1410"));
  EXPECT_THAT(table_foot(report), HasSubstr("throttled by power"));
  EXPECT_EQ(to_json(report, report.rows[0])["throttled"], true);
}

TEST(BenchReport, AChangeMustExceedTheSpreadsAndTheChangeOfTheClock) {
  const auto at = [](double us, std::optional<double> spread, int megahertz = 1980) {
    return Timing{us, {.spread = spread, .clock = GpuClock{megahertz}}};
  };
  EXPECT_EQ(judge_change(at(100, 0.01), at(95, 0.01), cuda()), Change::faster);
  EXPECT_EQ(judge_change(at(100, 0.01), at(105, 0.01), cuda()), Change::slower);
  EXPECT_EQ(judge_change(at(100, 0), at(101, 0), cuda()), Change::undecided);
  EXPECT_EQ(judge_change(at(100, 0.05), at(105, 0.01), cuda()), Change::undecided);
  EXPECT_EQ(judge_change(at(100, 0.01), at(105, 0.01, 1800), cuda()), Change::undecided);
  EXPECT_EQ(judge_change(at(100, 0.01), at(105, 0.01), cpu()), Change::undecided);
  EXPECT_EQ(judge_change(at(100, {}), at(120, 0), cuda()), Change::undecided);
}

TEST(BenchReport, ThePageDrawsAnyNumberOfPoints) {
  Report report{cuda(), "a GPU", {2, 1e12}};
  EXPECT_THAT(to_html(report), HasSubstr("No product has a time"));
  for (int tokens = 1; tokens <= 12; ++tokens) {
    report.rows.emplace_back(timed(tokens > 2 ? 1 : 0, tokens, std::pow(3, tokens - 1) / 1000)).flops = 1e6 * tokens;
    EXPECT_THAT(to_html(report), ::testing::Not(::testing::ContainsRegex("[^a-z](nan|inf)[^a-z]"))) << tokens;
  }
  EXPECT_THAT(to_html(report), HasSubstr("8 of 12 lines"));
}

TEST(BenchReport, AFileNameStaysText) {
  Report report{cpu(), "a CPU", {0, 1e9}, {timed(0.5, 1, 1)}};
  report.rows[0].weights = "=1+\"2\",.smtx";
  EXPECT_THAT(to_csv(report), HasSubstr(",\"'=1+\"\"2\"\",.smtx\","));
  report.rows[0].weights = "<script>&";
  report.rows[0].flops = 1;
  report.rows.push_back(report.rows[0]);
  report.rows[1].verification.reset();
  report.rows[1].why_not_run = report.baseline = report.device_name = report.rows[0].weights;
  EXPECT_THAT(to_html(report),
              ::testing::AllOf(HasSubstr("&lt;script&gt;&amp;"), ::testing::Not(HasSubstr("<script"))));
}

TEST(BenchReport, ANameIsNeverReadAsATemplate) {
  const Report report{cpu(), "{{> head.html}} {{{device}}} {{#rows}} \"'\n", {0, 1e9}};
  EXPECT_THAT(to_html(report), HasSubstr("{{&gt; head.html}} {{{device}}} {{#rows}} &quot;&apos;\\n"));
}

TEST(BenchReport, ThePageListsTheFirstRowsWithoutATime) {
  Report report{cpu(), "a CPU", {0, 1e9}};
  report.rows.resize(12, {.provider = "a peer", .problem = {8, 8, 3, {}}, .sparsity = 0.5, .why_not_run = "No room."});
  EXPECT_THAT(to_html(report), ::testing::AllOf(HasSubstr("<b>12</b> not run"), HasSubstr("The run is not complete"),
                                                ::testing::ContainsRegex("not run</b>: a peer, .*n = 3, 50% zeros"),
                                                HasSubstr("No room.</li>"), HasSubstr("<li>2 more are in the table")));
}

}  // namespace
}  // namespace sievemm::bench
