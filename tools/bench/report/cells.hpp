// A row's figures in words, as the table and the page both show them. What is not there is "-".
#pragma once

#include <string>
#include <vector>

#include "bench/report/report.hpp"

namespace sievemm::bench {

/// "70%".
std::string percent(double share);
/// "1.50x".
std::string ratio(double speedup);

struct Column {
  const char* title;
  int width;  ///< in the table; below 0 for text, which starts on the left
  std::string (*cell)(const Report& report, const Row& row);
  bool (*is_shown)(const Report& report) = nullptr;  ///< always, unless set
};

/// Those that the report's table has. The last is the kernel, or why there is no time.
std::vector<Column> columns_of(const Report& report);

/// The device and its limits, as a sentence or two.
std::string device_line(const Report& report);

}  // namespace sievemm::bench
