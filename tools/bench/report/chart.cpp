#include "bench/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/html.hpp"

namespace sievemm::bench {
namespace {

// Small, so that the text can still be read where a phone shrinks it.
constexpr int kWidth = 400;
constexpr int kHeight = 270;
constexpr int kLeft = 56;
constexpr int kRight = kWidth - 18;
constexpr int kTop = 10;
constexpr int kBottom = kHeight - 42;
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
class Scale {
 public:
  Scale(const Axis& axis, const std::set<double>& values, double start, double end)
      : axis_(axis), start_(start), end_(end) {
    ticks_ = axis.ticks_at_points ? std::vector(values.begin(), values.end())
                                  : round_ticks(*values.begin(), *values.rbegin());
    low_ = stretched(ticks_.front());
    high_ = stretched(ticks_.back());
  }

  double place(double value) const {
    return std::lerp(start_, end_, high_ > low_ ? (stretched(value) - low_) / (high_ - low_) : 0.5);
  }

  /// Those that leave room for their labels, from the highest down.
  std::vector<double> ticks() const {
    std::vector<double> kept{ticks_.back()};
    const double gap = axis_.ticks_at_points ? kMinTickGap : kMinTickGap / 2;
    for (const double tick : std::vector(ticks_.rbegin(), ticks_.rend())) {
      if (std::abs(place(tick) - place(kept.back())) >= gap) kept.push_back(tick);
    }
    return kept;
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

std::set<double> values_of(const std::vector<Series>& all, double Point::* side) {
  std::set<double> values;
  for (const Series& series : all) {
    for (const Point& point : series.points) values.insert(point.*side);
  }
  return values;
}

std::string grid(const Axis& x, const Scale& across, const Axis& y, const Scale& up) {
  std::string svg;
  for (const double tick : across.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}">{4}</text>)",
                       across.place(tick), kTop, kBottom, kBottom + 17, html::escaped(x.label(tick)));
  }
  for (const double tick : up.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text class="y" x="{3}" y="{1:.1f}">{4}</text>)",
                       kLeft, up.place(tick), kRight, kLeft - 7, html::escaped(y.label(tick)));
  }
  return svg +
         fmt::format(R"svg(<text x="{}" y="{}">{}</text><text transform="translate(12 {}) rotate(-90)">{}</text>)svg",
                     (kLeft + kRight) / 2, kHeight - 5, html::escaped(x.title), (kTop + kBottom) / 2,
                     html::escaped(y.title));
}

std::string class_of(const Series& series) {
  return series.kind == Series::Kind::guide ? "guide" : fmt::format("c{}", series.colour);
}

std::string marks(const Series& series, const Scale& across, const Scale& up) {
  std::string line;
  std::string dots;
  for (const Point& point : series.points) {
    const double x = across.place(point.x);
    const double y = up.place(point.y);
    line += fmt::format("{:.1f},{:.1f} ", x, y);
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5"><title>{}</title></circle>)", x, y,
                        html::escaped(point.tip));
  }
  return fmt::format("<g class=\"{}\">{}{}</g>\n", class_of(series),
                     series.kind == Series::Kind::dots ? "" : fmt::format(R"(<polyline points="{}"/>)", line),
                     series.kind == Series::Kind::guide ? "" : dots);
}

}  // namespace

const char* const kChartStyle = R"(
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 22rem), 1fr)); gap: 1.5rem }
.charts figure { margin: 0; min-width: 0 }
.charts figcaption { font-weight: 600; color: var(--ink); margin-bottom: .3rem }
.charts svg { width: 100%; display: block }
.charts text { font-size: 12px; fill: currentColor; text-anchor: middle }
.charts text.y { text-anchor: end; dominant-baseline: middle }
.charts .grid { stroke: currentColor; opacity: .15 }
.charts polyline { fill: none; stroke: currentColor; stroke-width: 2 }
.charts circle { fill: currentColor; fill-opacity: .8 }
.charts .guide polyline { stroke-dasharray: 5 4; stroke-width: 1.5 }
.legend { display: flex; flex-wrap: wrap; gap: 0 1em; font-size: .85em }
.legend i { display: inline-block; width: .75em; height: .75em; border-radius: 50%; background: currentColor; margin-right: .35em }
.legend i.guide { width: 1.3em; height: .3em; border-radius: 0; background: none; border-top: 2px dashed }
.guide { color: #888 }
.c0 { color: #1f78c8 } .c1 { color: #e08a00 } .c2 { color: #12a07a } .c3 { color: #d2451e }
.c4 { color: #9a62cc } .c5 { color: #52b5e0 } .c6 { color: #d873ab } .c7 { color: #96801e }
)";

std::string chart(const std::string& caption, const Axis& x, const Axis& y, const std::vector<Series>& series) {
  const Scale across(x, values_of(series, &Point::x), kLeft, kRight);
  const Scale up(y, values_of(series, &Point::y), kBottom, kTop);
  std::string svg = grid(x, across, y, up);
  std::string legend;
  for (const Series& one : series) {
    svg += marks(one, across, up);
    legend += fmt::format(R"(<span><i class="{}"></i>{}</span>)", class_of(one), html::escaped(one.name));
  }
  return fmt::format(
      "<figure><figcaption>{0}</figcaption><svg viewBox=\"0 0 {1} {2}\" role=\"img\" aria-label=\"{0}\">{3}</svg>"
      "<div class=\"legend\">{4}</div></figure>\n",
      html::escaped(caption), kWidth, kHeight, svg, legend);
}

}  // namespace sievemm::bench
