#include "core/log.hpp"

#include <cstdio>
#include <string>

#include "core/text.hpp"

namespace sievemm {

LogLevel log_level() {
  static const LogLevel level = [] {
    const std::string asked = lower_case(environment("SIEVEMM_LOG"));
    if (asked == "debug") return LogLevel::debug;
    return asked == "info" ? LogLevel::info : LogLevel::off;
  }();
  return level;
}

void write_log(std::string_view line) { fmt::print(stderr, "sievemm: {}\n", line); }

}  // namespace sievemm
