#include "bench/report/plots.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "bench/report/cells.hpp"

namespace sievemm::bench {
namespace {

std::string number(double value) { return fmt::format("{:.10g}", value); }
std::string times(double value) { return fmt::format("{:g}x", value); }
std::string token_count(double value) { return fmt::format("{:.0f} token{}", value, value == 1 ? "" : "s"); }
std::string zeros_share(double value) { return fmt::format("{} zeros", percent(value)); }

/// "30G" or "1T".
std::string with_prefix(double value) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P"};
  const int step =
      std::clamp(static_cast<int>(std::log10(value) / 3 + 1e-9), 0, static_cast<int>(kPrefixes.size()) - 1);
  return fmt::format("{:g}{}", value / std::pow(1e3, step), kPrefixes.at(step));
}

/// Lines by the value that each holds fixed.
using Lines = std::map<double, std::vector<Point>>;

/// Of more lines than there are colours, it draws some from the first to the last.
Chart speedup_chart(std::string caption, const Axis& x, const Lines& lines, std::string (*name_of)(double)) {
  std::vector<Series> all;
  for (const auto& [fixed, points] : lines) all.push_back({name_of(fixed), points});
  const std::size_t count = std::min<std::size_t>(all.size(), kChartColours);
  if (count < all.size()) caption += fmt::format(" ({} of {} lines)", count, all.size());
  std::vector<Series> shown;
  Series level{"as fast", {{INFINITY, 1}, {0, 1}}, Series::Kind::guide};
  for (std::size_t i = 0; i < count; ++i) {
    Series& line = shown.emplace_back(all[count > 1 ? i * (all.size() - 1) / (count - 1) : 0]);
    line.colour = static_cast<int>(i);
    std::ranges::sort(line.points, {}, &Point::x);
    level.points[0].x = std::min(level.points[0].x, line.points.front().x);
    level.points[1].x = std::max(level.points[1].x, line.points.back().x);
  }
  shown.push_back(level);
  return {caption, x, {"speed-up", times}, shown};
}

/// Memory's slope and the ceiling of arithmetic, over the range of the points and the ridge.
Series roof(const std::vector<Series>& dots, double bytes_per_second, double peak) {
  const double ridge = peak > 0 ? peak / bytes_per_second : dots.front().points.front().x;
  double low = ridge / 2;
  double high = ridge * 2;
  for (const Series& series : dots) {
    for (const Point& point : series.points) {
      low = std::min(low, point.x);
      high = std::max(high, point.x);
    }
  }
  Series line{peak > 0 ? "limit" : "memory's limit", {}, Series::Kind::guide};
  for (const double x : {low, ridge, high})
    line.points.push_back({x, (peak > 0 ? std::min(x, ridge) : x) * bytes_per_second});
  return line;
}

Point roofline_point(const Row& row) {
  const std::string shape = row.operation == Operation::model ? "model" : to_string({row.problem.m, row.problem.k});
  return {row.flops / static_cast<double>(row.bytes), 1e6 * row.flops / *row.us,
          fmt::format("{}{}{}, {}, {}: {:.2f} us, {}", row.weights, row.weights.empty() ? "" : " ", shape,
                      token_count(static_cast<double>(row.problem.n)), zeros_share(row.sparsity), *row.us, row.kernel)};
}

}  // namespace

std::vector<Chart> speedup_plots(const Report& report) {
  std::map<std::string, std::pair<Lines, Lines>> panels;
  for (const Mean& mean : summarize(report.rows)) {
    if (mean.tokens.kind != Tokens::Kind::one) continue;
    const auto n = static_cast<double>(mean.tokens.least);
    const std::string tip = fmt::format("{}, {}: {} in {} case{}", zeros_share(mean.sparsity), token_count(n),
                                        ratio(mean.speedup), mean.cases, mean.cases == 1 ? "" : "s");
    auto& [by_tokens, by_sparsity] = panels[fmt::format("{} over {}", mean.dtype, mean.peer)];
    by_tokens[n].push_back({mean.sparsity, mean.speedup, tip});
    by_sparsity[mean.sparsity].push_back({n, mean.speedup, tip});
  }
  std::vector<Chart> charts;
  for (const auto& [title, lines] : panels) {
    charts.push_back(
        speedup_chart(title + ", by sparsity", {"sparsity", percent, false, true}, lines.first, token_count));
    charts.push_back(speedup_chart(title + ", by tokens", {"tokens", number, true, true}, lines.second, zeros_share));
  }
  return charts;
}

std::vector<Chart> roofline_plots(const Report& report) {
  struct Panel {
    double peak = 0;
    std::map<std::string, std::vector<Point>> points;
  };
  std::map<std::string_view, Panel> panels;
  std::map<std::string, int> colours;
  std::string_view dtype;
  for (const Row& row : report.rows) {
    // A peer's row follows ours, and joins its panel even if it ran another type.
    if (row.provider == kOwnProvider) dtype = row.problem.types.operands_name();
    if (!row.us || *row.us <= 0 || row.flops <= 0) continue;
    const std::string series =
        row.provider == kOwnProvider ? fmt::format("{} {}", row.provider, row.layout) : row.provider;
    colours.emplace(series, colours.size() % kChartColours);
    panels[dtype].peak = std::max(panels[dtype].peak, report.peak.per_second(row.problem.types));
    panels[dtype].points[series].push_back(roofline_point(row));
  }
  std::vector<Chart> charts;
  for (const auto& [title, panel] : panels) {
    std::vector<Series> series;
    series.reserve(panel.points.size() + 1);
    for (const auto& [name, points] : panel.points)
      series.push_back({name, points, Series::Kind::dots, colours.at(name)});
    series.push_back(roof(series, report.floor.bytes_per_second, panel.peak));
    charts.push_back({std::string(title), {"operations a byte", number}, {"operations a second", with_prefix}, series});
  }
  return charts;
}

}  // namespace sievemm::bench
