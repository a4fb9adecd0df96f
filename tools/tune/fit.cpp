#include "tune/fit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "cuda/layouts/ops.hpp"
#include "sievemm/cpu.hpp"

namespace sievemm::tune {
namespace {

/// What a way counts as, over the best, if it was not timed: it was hopeless, or would slow the launch after it.
constexpr double kUntimedRatio = 1.25;
/// A move of a rate must lower the loss by this much, so that noise moves none.
constexpr double kMinGain = 2e-5;

double squared_log(double ratio) { return std::pow(std::log(ratio), 2); }

/// Of one product, with the errors still squared.
Score score_of(const Timed& timed, const plan::TrialRates& rates) {
  const gpu::LayoutOps& ops = gpu::ops_of(timed.layout, timed.problem.quantization);
  plan::LayoutProblem problem = timed.problem;
  problem.trial_rates = &rates;
  const std::vector<plan::WayEstimate> ways = ops.ways(problem, timed.tokens);
  double best_us = std::numeric_limits<double>::infinity();
  double squares = 0;
  int count = 0;
  for (const auto& [way, estimate_us] : ways) {
    const auto time = timed.us.find(way);
    if (time == timed.us.end()) continue;
    best_us = std::min(best_us, time->second);
    squares += squared_log(estimate_us / time->second);
    ++count;
  }
  if (count == 0) return {};
  const auto chosen = timed.us.find(std::ranges::min(ways, {}, &plan::WayEstimate::us).name);
  const double chosen_us = chosen != timed.us.end() ? chosen->second : kUntimedRatio * best_us;
  return {1, std::log(chosen_us / best_us), squares / count, squared_log(ops.us(problem, timed.tokens) / chosen_us)};
}

/// The regret is what counts, but it changes only in jumps. The errors lead the search between those.
double loss_of(const Score& score) {
  return score.regret + score.way_error * score.way_error + score.auto_error * score.auto_error;
}

double to_three_digits(double value) { return std::stod(fmt::format("{:.3g}", value)); }

}  // namespace

Score score(Layout layout, std::span<const Timed> timings, const plan::TrialRates& rates) {
  std::vector<Score> each(timings.size());
  for_each_in_parallel(std::views::iota(std::size_t{0}, timings.size()), cpu_info().threads, [&](std::size_t i) {
    if (timings[i].layout == layout) each[i] = score_of(timings[i], rates);
  });
  Score sum;
  for (const Score& one : each) {
    sum = {sum.products + one.products, sum.regret + one.regret, sum.way_error + one.way_error,
           sum.auto_error + one.auto_error};
  }
  const double count = std::max(sum.products, 1);
  return {sum.products, sum.regret / count, std::sqrt(sum.way_error / count), std::sqrt(sum.auto_error / count)};
}

/// A pattern search, since the costs are full of maxima and have no useful gradient.
std::vector<plan::Rate> fit_rates(Layout layout, std::span<const Timed> timings, plan::TrialRates others) {
  const std::span<const plan::Rate> own = gpu::ops_of(layout).rates;
  std::vector<plan::Rate>& rates = others[layout] = {own.begin(), own.end()};
  double least_loss = loss_of(score(layout, timings, others));
  const auto moves = [&](plan::Rate& rate, double factor) {
    const double before = std::exchange(rate.value, to_three_digits(rate.value * factor));
    const double loss = loss_of(score(layout, timings, others));
    const bool gains = loss < least_loss - kMinGain;
    if (gains) {
      least_loss = loss;
    } else {
      rate.value = before;
    }
    return gains;
  };
  for (const double factor : {1.3, 1.1, 1.03}) {
    for (bool has_moved = true; has_moved;) {
      has_moved = false;
      for (plan::Rate& rate : rates) has_moved |= moves(rate, factor) || moves(rate, 1 / factor);
    }
  }
  return rates;
}

std::string with_rates(std::string source, std::span<const plan::Rate> rates) {
  for (const auto& [rate, value] : rates) {
    const std::string start = fmt::format("{{\"{}\", ", rate);
    const std::size_t entry = source.find(start);
    const std::size_t end = source.find('}', entry);
    if (end == std::string::npos) refuse("It has no rate {}. Name the source that this command was built from.", rate);
    source.replace(entry + start.size(), end - entry - start.size(), fmt::format("{}", value));
  }
  return source;
}

}  // namespace sievemm::tune
