// The search knows no rule. It starts from a default config, which keeps them all, and moves one part of it at a time
// as near to what was asked as screen() allows. Which part moves first decides which has to give way.
#include "cuda/plan/nearest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "cuda/plan/candidates.hpp"
#include "cuda/plan/sm80.hpp"

namespace sievemm::plan {
namespace {

constexpr std::size_t kMaxSuggestions = 3;
constexpr int kLargestTried = 1024;
constexpr double kPriceOfAChange = 0.3;  // beside the logarithm of its ratio
constexpr double kMaxExtraDistance = 1;

/// What moves as one: the block, warp and instruction along one axis, which must divide each other; or the stages and
/// the parts of k. What the options don't name is 0.
using Part = std::array<int, 3>;
constexpr std::size_t kCounts = 3;
using Point = std::array<Part, 4>;

Point point_of(const PlanOptions& options) {
  const TileShape b = options.block.value_or(TileShape{});
  const TileShape w = options.warp.value_or(TileShape{});
  const TileShape i = options.instruction.value_or(TileShape{});
  return {
      {{b.m, w.m, i.m}, {b.n, w.n, i.n}, {b.k, w.k, i.k}, {options.stages.value_or(0), options.split_k.value_or(0)}}};
}

/// Sets only what the options already name.
PlanOptions moved_to(const Point& point, PlanOptions options) {
  const auto shape = [&](int level) { return TileShape{point[0][level], point[1][level], point[2][level]}; };
  if (options.block) options.block = shape(0);
  if (options.warp) options.warp = shape(1);
  if (options.instruction) options.instruction = shape(2);
  if (options.stages) options.stages = point[kCounts][0];
  if (options.split_k) options.split_k = point[kCounts][1];
  return options;
}

Point point_of(const kernels::Config& config) {
  return {{{config.rows, config.warp.m, config.instruction.m},
           {config.tokens, config.warp.n, config.instruction.n},
           {config.columns, config.warp.k, config.instruction.k},
           {config.stages, 1}}};
}

double distance(const Part& from, const Part& to) {
  double sum = 0;
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (from[i] == to[i]) continue;
    sum += kPriceOfAChange + std::abs(std::log(std::max(from[i], 1)) - std::log(std::max(to[i], 1)));
  }
  return sum;
}

bool lies_between(const Point& point, const Point& one, const Point& other) {
  for (std::size_t part = 0; part < point.size(); ++part) {
    for (std::size_t i = 0; i < point[part].size(); ++i) {
      const auto [low, high] = std::minmax(one[part][i], other[part][i]);
      if (point[part][i] < low || point[part][i] > high) return false;
    }
  }
  return true;
}

/// The value, the multiples of each step on either side of it, and the steps themselves.
std::set<int> values_near(int value, const std::vector<int>& steps) {
  std::set<int> values{value};
  for (const int step : steps) {
    const int below = std::clamp(value, 0, kLargestTried) / step * step;
    values.insert({std::max(below, step), below + step, step});
  }
  return values;
}

/// Every part that is tried in place of `asked`, the nearest first. `named` is 0 where nothing may change.
std::vector<Part> parts_near(const Part& asked, const Part& named, bool are_counts) {
  std::vector<int> steps;
  for (int step = are_counts ? 1 : 4; step <= (are_counts ? 16 : 256); step = are_counts ? step + 1 : 2 * step) {
    steps.push_back(step);
  }
  if (are_counts) steps.push_back(256);
  if (!are_counts && asked[1] > 0 && asked[1] <= kLargestTried) steps.push_back(asked[1]);
  const auto values = [&](int level) { return named[level] != 0 ? values_near(asked[level], steps) : std::set{0}; };
  const std::array<std::set<int>, 3> levels{values(0), values(1), values(2)};
  std::multimap<double, Part> by_distance;
  for (const int first : levels[0]) {
    for (const int second : levels[1]) {
      for (const int third : levels[2])
        by_distance.emplace(distance(asked, {first, second, third}), Part{first, second, third});
    }
  }
  std::vector<Part> parts;
  for (const auto& [away, part] : by_distance) parts.push_back(part);
  return parts;
}

class Search {
 public:
  Search(kernels::Operands operands, const PlanOptions& options, const Target& target)
      : operands_(operands), options_(options), target_(target), asked_(point_of(options)) {
    Point ones;
    ones.fill({1, 1, 1});
    const Point named = point_of(moved_to(ones, options));
    for (std::size_t part = 0; part < asked_.size(); ++part) {
      tried_[part] = parts_near(asked_[part], named[part], part == kCounts);
    }
  }

  /// Moves each part in turn, starting with `first`, until none can come nearer.
  void approach_from(const kernels::Config& config, std::size_t first) {
    Point point = point_of(moved_to(point_of(config), options_));
    if (!allows(point)) return;
    for (Point before{}; point != before;) {
      before = point;
      for (std::size_t turn = 0; turn < point.size(); ++turn) move(point, (first + turn) % point.size());
    }
    found_.emplace(distance_to(point), point);
  }

  /// Where the best point rounds a part one way, adds the nearest that rounds it the other way.
  void add_other_sides() {
    if (found_.empty()) return;
    const Point best = found_.begin()->second;
    for (std::size_t part = 0; part < best.size(); ++part) {
      if (best[part] == asked_[part]) continue;
      Point point = best;
      for (const Part& other : tried_[part]) {
        point[part] = other;
        if ((other < asked_[part]) == (best[part] < asked_[part]) || !allows(point)) continue;
        found_.emplace(distance_to(point), point);
        break;
      }
    }
  }

  /// Leaves out a point that only goes further than a nearer one, or is much further than the nearest.
  std::vector<PlanOptions> nearest() const {
    std::vector<Point> points;
    std::vector<PlanOptions> options;
    for (const auto& [away, point] : found_) {
      if (points.size() == kMaxSuggestions || away > found_.begin()->first + kMaxExtraDistance) break;
      const auto is_on_the_way = [&, &to = point](const Point& nearer) { return lies_between(nearer, asked_, to); };
      if (std::ranges::any_of(points, is_on_the_way)) continue;
      points.push_back(point);
      options.push_back(moved_to(point, options_));
    }
    return options;
  }

 private:
  bool allows(const Point& point) const {
    const PlanOptions options = moved_to(point, options_);
    return options.warp != TileShape{} && !screen(operands_, options, target_).kept.empty();
  }

  void move(Point& point, std::size_t part) const {
    const Part present = point[part];
    for (const Part& other : tried_[part]) {
      if (distance(asked_[part], other) >= distance(asked_[part], present)) break;
      point[part] = other;
      if (allows(point)) return;
    }
    point[part] = present;
  }

  double distance_to(const Point& point) const {
    double sum = 0;
    for (std::size_t part = 0; part < point.size(); ++part) sum += distance(asked_[part], point[part]);
    return sum;
  }

  kernels::Operands operands_;
  PlanOptions options_;
  Target target_;
  Point asked_;
  std::array<std::vector<Part>, std::tuple_size_v<Point>> tried_;
  std::set<std::pair<double, Point>> found_;
};

}  // namespace

std::vector<PlanOptions> nearest_allowed(kernels::Operands operands, const PlanOptions& asked, const Target& target) {
  const bool on_sm80 = takes_sm80_kernel(operands, asked, target);
  const std::vector<kernels::Config> defaults =
      on_sm80 ? sm80::defaults(operands) : configs_asked_for(operands, {}, target);
  Search search(operands, asked, target);
  for (std::size_t first = 0; first < std::tuple_size_v<Point>; ++first) {
    search.approach_from(defaults.front(), first);
    search.approach_from(defaults.back(), first);
  }
  search.add_other_sides();
  std::vector<PlanOptions> nearest = search.nearest();
  if (!on_sm80 && asked.block) {
    const kernels::Extents warp = sm80::fit(operands, target, *asked.block, asked).warp;
    PlanOptions with_warp = asked;
    with_warp.warp = {warp.m, warp.n, warp.k};
    if (!screen(operands, with_warp, target).kept.empty()) nearest.push_back(with_warp);
  }
  return nearest;
}

std::string spelled(TileShape shape) { return fmt::format("{}x{}x{}", shape.m, shape.n, shape.k); }

std::string as_options(const PlanOptions& options, OptionSpeller spell) {
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    text.append(text.empty() ? "" : " ").append(spell(name, value));
  };
  if (options.block) add("block", spelled(*options.block));
  if (options.warp) add("warp", spelled(*options.warp));
  if (options.instruction) add("instruction", spelled(*options.instruction));
  if (options.stages) add("stages", std::to_string(*options.stages));
  if (options.split_k) add("split_k", std::to_string(*options.split_k));
  return text;
}

}  // namespace sievemm::plan
