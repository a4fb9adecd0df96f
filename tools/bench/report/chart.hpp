// Charts of points and lines, as SVG inside HTML.
#pragma once

#include <cstdint>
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

/// What a page with charts needs.
extern const char* const kChartStyle;

/// A <figure> with its legend. There is at least one point. Every name is escaped here.
std::string chart(const std::string& caption, const Axis& x, const Axis& y, const std::vector<Series>& series);

}  // namespace sievemm::bench
