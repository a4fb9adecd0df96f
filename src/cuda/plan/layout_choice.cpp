#include "cuda/plan/layout_choice.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/log.hpp"

namespace sievemm::plan {
namespace {

/// Where no counts are expected: four for decoding, and one for a prompt.
constexpr std::array<std::int64_t, 5> kUsualTokens = {1, 8, 16, 64, 2048};
/// How much longer than dense the prompt may then take.
constexpr double kMaxPromptSlowdown = 1.5;
/// Estimates that differ by less are a tie.
constexpr double kTie = 1.03;
/// Shorter times are mostly a launch's, which the estimates can't tell apart, so they are all a tie too.
constexpr double kMinUs = 4;

/// A product below both limits is over in about the time that a launch takes, whatever its layout.
constexpr double kSmallElements = 1 << 19;
constexpr double kSmallMultiplies = 1 << 27;

/// What a Weight could hold.
struct Holding {
  std::vector<Layout> layouts;
  double bytes = 0;
  std::vector<ProductEstimate> products = {};
  std::string objection = {};

  bool is(Layout layout) const { return layouts == std::vector{layout}; }

  /// A geometric mean, in which no time counts as less than `min_us`.
  double speedup(double min_us = 0) const {
    double logarithms = 0;
    for (const ProductEstimate& one : products) logarithms += std::log(one.dense_us / std::max(one.us, min_us));
    return std::exp(logarithms / static_cast<double>(products.size()));
  }

  std::string label() const {
    return layouts.size() == 1 ? std::string(name(layouts[0]))
                               : fmt::format("{}+{}", name(layouts[0]), name(layouts[1]));
  }
};

using Holdings = std::vector<Holding>;

const Holding& only(const Holdings& holdings, Layout layout) {
  return *std::ranges::find_if(holdings, [&](const Holding& one) { return one.is(layout); });
}

Holding both(const Holding& first, const Holding& second) {
  Holding pair{{first.layouts[0], second.layouts[0]}, first.bytes + second.bytes};
  for (std::size_t i = 0; i < first.products.size(); ++i) {
    pair.products.push_back(std::ranges::min(first.products[i], second.products[i], {}, &ProductEstimate::us));
  }
  return pair;
}

/// What sizes and speeds are compared with.
LayoutProblem unquantized(LayoutProblem problem) {
  problem.quantization = {};
  return problem;
}

Holdings all_holdings(const LayoutProblem& problem, const std::set<std::int64_t>& counts) {
  Holdings holdings;
  for (const Layout layout : problem.layouts) holdings.push_back({{layout}, layout_bytes(problem, layout)});
  for (const std::int64_t tokens : counts) {
    const double dense_us = layout_us(unquantized(problem), Layout::dense, tokens);
    for (Holding& one : holdings) {
      const Layout layout = one.layouts[0];
      const double us = problem.operands(layout).is_dense() ? dense_us : layout_us(problem, layout, tokens);
      one.products.push_back({tokens, layout, us, dense_us});
    }
  }
  for (const Layout second : {Layout::bitmap, Layout::hybrid}) {
    if (problem.layouts.contains(Layout::gather) && problem.layouts.contains(second))
      holdings.push_back(both(only(holdings, Layout::gather), only(holdings, second)));
  }
  return holdings;
}

std::string objection_to(const Holding& holding, const Holding& dense, LayoutProblem problem) {
  if (holding.bytes > static_cast<double>(problem.gpu.memory_bytes)) return "it does not fit the GPU's memory";
  if (holding.bytes > dense.bytes) return "it is larger than dense";
  problem.density = 0.5;
  if (holding.layouts.size() > 1 && holding.bytes > layout_bytes(problem, Layout::bitmap)) {
    return "two copies may not be larger than a 50% bitmap";
  }
  const ProductEstimate& prompt = holding.products.back();
  const double slowdown = prompt.us / dense.products.back().us;
  if (!problem.expected_tokens.empty() || slowdown <= kMaxPromptSlowdown) return {};
  return fmt::format("{} tokens would take {:.1f} times as long as dense", prompt.tokens, slowdown);
}

/// The smallest of those that tie for the fastest. If none is allowed, the smallest of all has the best chance.
const Holding& best_of(const Holdings& holdings) {
  double most = 0;
  for (const Holding& one : holdings) most = std::max(most, one.objection.empty() ? one.speedup(kMinUs) : 0);
  return *std::ranges::min_element(holdings, {}, [&](const Holding& one) {
    return std::pair(!one.objection.empty() || one.speedup(kMinUs) * kTie < most, one.bytes);
  });
}

bool is_small(const LayoutProblem& problem) {
  const std::vector<std::int64_t>& expected = problem.expected_tokens;
  const auto tokens = static_cast<double>(expected.empty() ? 1 : std::ranges::max(expected));
  const double elements = static_cast<double>(problem.matrices) * problem.elements();
  return elements < kSmallElements && elements * tokens < kSmallMultiplies;
}

/// Padding to whole tiles is left out of it, so that a small matrix gets the layout that its pattern suggests.
Layout layout_by_pattern(LayoutProblem problem) {
  if (problem.layouts.contains(Layout::two_of_four) && !problem.sorts_columns) return Layout::two_of_four;
  problem.rows = problem.columns = 1 << 12;
  const bool shrinks = problem.layouts.contains(Layout::bitmap) &&
                       layout_bytes(problem, Layout::bitmap) < layout_bytes(problem, Layout::dense);
  return shrinks ? Layout::bitmap : Layout::dense;
}

std::string_view reason_for(const Holding& winner) {
  if (!winner.objection.empty()) return "No layout suits the GPU, and this is the smallest.";
  if (winner.is(Layout::dense)) return "Dense is best: the zeros don't pay at this size and these token counts.";
  if (winner.layouts.size() > 1) return "Gather is faster with few tokens and the other with many, and both are small.";
  return "No other layout is clearly faster, or about as fast and smaller.";
}

void log_loser(const Holding& loser, const Holding& winner) {
  const std::string_view verdict =
      loser.speedup() < winner.speedup() ? "it is slower" : "it is larger, for little gain";
  log_info("passed over the layout {}, with about {:.0f} bytes and {:.2f} times dense's speed: {}", loser.label(),
           loser.bytes, loser.speedup(), loser.objection.empty() ? verdict : loser.objection);
}

std::int64_t whole_bytes(double bytes) { return std::llround(std::min(bytes, 0x1p62)); }

}  // namespace

std::set<std::int64_t> counts_to_weigh(std::span<const std::int64_t> expected) {
  std::set<std::int64_t> counts;
  for (const std::int64_t count : expected.empty() ? kUsualTokens : expected) {
    counts.insert(std::max<std::int64_t>(count, 1));
  }
  return counts;
}

LayoutEstimate choose_layouts(const LayoutProblem& problem) {
  Holdings holdings = all_holdings(problem, counts_to_weigh(problem.expected_tokens));
  for (Holding& one : holdings) one.objection = objection_to(one, only(holdings, Layout::dense), problem);
  const bool small = is_small(problem);
  const Holding& winner = small ? only(holdings, layout_by_pattern(problem)) : best_of(holdings);
  const std::string_view reason =
      small ? "At this size a launch takes most of the time, so the pattern alone decides." : reason_for(winner);
  for (const Holding& one : holdings) {
    if (!small && &one != &winner) log_loser(one, winner);
  }
  log_info("chose the layout {}, with about {:.0f} bytes and {:.2f} times dense's speed on {}. {}", winner.label(),
           winner.bytes, winner.speedup(), problem.gpu.name, reason);
  return {.device_name = problem.gpu.name,
          .layouts = winner.layouts,
          .bytes = whole_bytes(winner.bytes),
          .dense_bytes = whole_bytes(layout_bytes(unquantized(problem), Layout::dense)),
          .fits = winner.bytes <= static_cast<double>(problem.gpu.memory_bytes),
          .products = winner.products,
          .reason = std::string(reason)};
}

Layout fastest_layout(const LayoutProblem& problem, std::span<const Layout> held, std::int64_t tokens) {
  std::vector<double> times;
  for (const Layout layout : held) {
    times.push_back(layout_us(problem, layout, std::max<std::int64_t>(tokens, 1)));
    log_info("{} tokens take about {:.1f} us in the layout {}", tokens, times.back(), name(layout));
  }
  return held[std::ranges::min_element(times) - times.begin()];
}

}  // namespace sievemm::plan
