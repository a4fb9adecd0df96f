// Scripts rely on these keys: add to them, and never change one.
#include "tune/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "bench/report/json.hpp"
#include "cuda/plan/planner.hpp"

namespace sievemm::tune {
namespace {

using bench::Json;
using bench::or_null;

constexpr const char* kColumns = "{:>6} {:>6} {:>5}  {:<5} {:<6} {:>8} {:>11} {:>10} {:>6}  {}\n";

std::string fixed(std::optional<double> number, int digits) {
  return number ? fmt::format("{:.{}f}", *number, digits) : "-";
}

Json problem_record(const bench::Row& row) {
  Json json;
  json["m"] = row.problem.m;
  json["k"] = row.problem.k;
  json["n"] = row.problem.n;
  json["dtype"] = row.problem.types.operands_name();
  json["out_dtype"] = name(row.problem.types.output);
  json["fast_accumulation"] = row.problem.types.precision == Precision::fast_accumulation;
  json["sparsity"] = row.sparsity;
  json["weights"] = or_null(row.weights);
  json["layout"] = row.layout;
  json["weight_bytes"] = row.weight_bytes;
  return json;
}

Json candidate_record(const Result& result, const Candidate& candidate) {
  constexpr std::array kSharings{"whole_tiles", "split_k", "stream_k"};
  const kernels::Config& config = candidate.choice.config;
  Json json = problem_record(result.row);
  json["kernel"] = plan::describe(candidate.choice);
  json["block"] = fmt::format("{}x{}x{}", config.rows, config.tokens, config.columns);
  json["stages"] = config.stages;
  json["sharing"] = kSharings.at(static_cast<std::size_t>(candidate.choice.sharing));
  json["parts"] = candidate.choice.parts;
  json["estimate_us"] = candidate.estimate_us;
  json["us"] = or_null(candidate.us);
  json["verdict"] = candidate.verification ? Json(name(candidate.verification->verdict)) : Json();
  json["untuned"] = &candidate == &result.candidates.front();
  json["winner"] = &candidate == result.winner();
  return json;
}

}  // namespace

std::optional<double> mean_ratio(std::span<const Result> results) {
  double logarithms = 0;
  int count = 0;
  for (const Result& result : results) {
    if (const std::optional<double> ratio = result.outcome.ratio()) {
      logarithms += std::log(*ratio);
      ++count;
    }
  }
  return count > 0 ? std::optional(std::exp(logarithms / count)) : std::nullopt;
}

std::vector<std::string> failures(const Result& result) {
  const bench::Problem& problem = result.row.problem;
  std::vector<std::string> sentences;
  for (const Candidate& candidate : result.candidates) {
    if (!candidate.has_failed()) continue;
    sentences.push_back(fmt::format("The result of {} on {}x{} {} with {} tokens is {}. {}",
                                    plan::describe(candidate.choice), problem.m, problem.k,
                                    problem.types.operands_name(), problem.n, name(candidate.verification->verdict),
                                    candidate.verification->explanation));
  }
  return sentences;
}

std::string table_head() {
  return fmt::format(kColumns, "m", "k", "n", "dtype", "layout", "sparsity", "untuned us", "tuned us", "ratio",
                     "winner");
}

std::string table_row(const Result& result) {
  const bench::Problem& problem = result.row.problem;
  const Outcome& outcome = result.outcome;
  return fmt::format(kColumns, problem.m, problem.k, problem.n, problem.types.operands_name(), result.row.layout,
                     fixed(100 * result.row.sparsity, 1) + '%', fixed(outcome.untuned_us, 2),
                     fixed(outcome.tuned_us, 2), fixed(outcome.ratio(), 3),
                     outcome.winner ? plan::describe(result.winner()->choice) : "none was verified");
}

std::string table_foot(std::span<const Result> results) {
  const auto stays = [](const Result& result) { return result.outcome.winner == 0U; };
  return fmt::format("\nThe untuned choice stays in {} of {}. Geometric mean of untuned / tuned: {}\n",
                     std::ranges::count_if(results, stays), results.size(), fixed(mean_ratio(results), 3));
}

Json to_json(std::span<const Result> results) {
  Json all = Json::array();
  for (const Result& result : results) {
    Json json = problem_record(result.row);
    json["untuned_kernel"] = plan::describe(result.candidates.front().choice);
    json["untuned_us"] = or_null(result.outcome.untuned_us);
    json["tuned_kernel"] = result.outcome.winner ? Json(plan::describe(result.winner()->choice)) : Json();
    json["tuned_us"] = or_null(result.outcome.tuned_us);
    json["ratio"] = or_null(result.outcome.ratio());
    json["candidates"] = result.candidates.size();
    json["timed"] = std::ranges::count_if(result.candidates, [](const Candidate& one) { return one.us.has_value(); });
    json["failures"] = failures(result);
    all.push_back(std::move(json));
  }
  return all;
}

std::string to_csv(std::span<const Result> results) {
  Json all = Json::array();
  for (const Result& result : results) {
    for (const Candidate& candidate : result.candidates) all.push_back(candidate_record(result, candidate));
  }
  return bench::csv_of(all);
}

}  // namespace sievemm::tune
