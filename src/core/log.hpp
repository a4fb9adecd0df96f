// What SIEVEMM_LOG=info|debug shows on standard error. Without it the library is silent.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <utility>

namespace sievemm {

enum class LogLevel : std::uint8_t { off, info, debug };

LogLevel log_level();
void write_log(std::string_view line);

template <class... Args>
void log_info(fmt::format_string<Args...> message, Args&&... args) {
  if (log_level() >= LogLevel::info) write_log(fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void log_debug(fmt::format_string<Args...> message, Args&&... args) {
  if (log_level() >= LogLevel::debug) write_log(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace sievemm
