// Charts of points and lines, laid out for the template charts.html.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace sievemm::bench {

struct Axis {
  std::string title;
  std::string (*label)(double value);
  bool is_logarithmic = true;    ///< then every value is above 0
  bool ticks_at_points = false;  ///< rather than at round numbers
};

struct Point {
  double x = 0;
  double y = 0;
  std::string tip = {};  ///< shown under the pointer
};

struct Series {
  enum class Kind : std::uint8_t { line, dots, guide };

  std::string name;
  std::vector<Point> points;
  Kind kind = Kind::line;  ///< a guide is a grey line without dots
  int colour = 0;          ///< below kChartColours
};

inline constexpr int kChartColours = 8;

struct Chart {
  std::string caption;
  Axis x;
  Axis y;
  std::vector<Series> series;  ///< with at least one point
};

/// The template's values, or null if there are no charts.
nlohmann::ordered_json draw_charts(const std::vector<Chart>& charts);

}  // namespace sievemm::bench
