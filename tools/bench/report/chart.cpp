#include "bench/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/report/json.hpp"

namespace sievemm::bench {
namespace {

// Small, so that the text can still be read where a phone shrinks it.
constexpr int kChartWidth = 400;
constexpr int kChartHeight = 270;
constexpr std::size_t kMaxTicks = 7;
constexpr double kMinTickGap = 30;

/// The finest run of round numbers that spans the range in a few steps.
std::vector<double> round_ticks(double low, double high) {
  std::vector<double> ticks;
  for (const std::vector<double>& steps : {std::vector<double>{1, 1.5, 2, 3, 5, 7}, {1, 2, 5}, {1, 3}, {1}}) {
    ticks.clear();
    for (int power = static_cast<int>(std::floor(std::log10(low))); ticks.size() < 2 || ticks.back() < high; ++power) {
      for (const double step : steps) {
        const double tick = step * std::pow(10.0, power);
        if (tick <= low) ticks.clear();
        if (ticks.size() < 2 || ticks.back() < high) ticks.push_back(tick);
      }
    }
    if (ticks.size() <= kMaxTicks) break;
  }
  return ticks;
}

/// From values to places along one side of the picture.
class AxisScale {
 public:
  AxisScale(const Axis& axis, const std::vector<Series>& all, double Point::* side, double start, double end)
      : axis_(axis), start_(start), end_(end) {
    std::set<double> values;
    for (const Series& series : all) {
      for (const Point& point : series.points) values.insert(point.*side);
    }
    ticks_ = axis.ticks_at_points ? std::vector(values.begin(), values.end())
                                  : round_ticks(*values.begin(), *values.rbegin());
    low_ = stretched(ticks_.front());
    high_ = stretched(ticks_.back());
  }

  double place(double value) const {
    return std::lerp(start_, end_, high_ > low_ ? (stretched(value) - low_) / (high_ - low_) : 0.5);
  }

  /// With the ticks that leave room for their labels, from the highest down.
  Json draw() const {
    const double gap = axis_.ticks_at_points ? kMinTickGap : kMinTickGap / 2;
    Json kept;
    for (const double tick : std::vector(ticks_.rbegin(), ticks_.rend())) {
      if (kept.empty() || std::abs(place(tick) - kept.back()["at"].get<double>()) >= gap)
        kept.push_back({{"at", place(tick)}, {"label", axis_.label(tick)}});
    }
    return {{"title", axis_.title}, {"start", start_}, {"middle", (start_ + end_) / 2}, {"end", end_}, {"ticks", kept}};
  }

 private:
  double stretched(double value) const { return axis_.is_logarithmic ? std::log(value) : value; }

  const Axis& axis_;
  double start_;
  double end_;
  std::vector<double> ticks_;
  double low_ = 0;
  double high_ = 0;
};

Json draw_series(const Series& series, const AxisScale& across, const AxisScale& up) {
  const bool is_guide = series.kind == Series::Kind::guide;
  Json drawn = {{"name", series.name}, {"has_line", series.kind != Series::Kind::dots}, {"has_dots", !is_guide}};
  drawn["class"] = is_guide ? "guide" : fmt::format("c{}", series.colour);
  for (const Point& point : series.points)
    drawn["points"].push_back({{"x", across.place(point.x)}, {"y", up.place(point.y)}, {"tip", point.tip}});
  return drawn;
}

}  // namespace

Json draw_charts(const std::vector<Chart>& charts) {
  if (charts.empty()) return {};
  Json all = {{"width", kChartWidth}, {"height", kChartHeight}};
  for (const Chart& chart : charts) {
    // The margins hold the ticks' labels and the axes' titles.
    const AxisScale across(chart.x, chart.series, &Point::x, 56, kChartWidth - 18);
    const AxisScale up(chart.y, chart.series, &Point::y, kChartHeight - 42, 10);
    Json drawn = {{"caption", chart.caption}, {"across", across.draw()}, {"up", up.draw()}};
    for (const Series& series : chart.series) drawn["series"].push_back(draw_series(series, across, up));
    all["charts"].push_back(drawn);
  }
  return all;
}

}  // namespace sievemm::bench
