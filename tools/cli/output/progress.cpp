#include "cli/output/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

namespace sievemm::cli {
namespace {

constexpr std::size_t kBarWidth = 20;
constexpr const char* kEraseLine = "\r\x1b[K";

std::size_t terminal_columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string activity, std::size_t steps)
    : activity_(std::move(activity)), steps_(steps), shown_(steps > 1 && isatty(STDERR_FILENO) == 1) {}

void Progress::erase() const {
  if (shown_) std::cerr << kEraseLine;
}

void Progress::show(std::size_t done, std::string_view subject) const {
  if (!shown_) return;
  const std::string bar(kBarWidth * std::min(done, steps_) / steps_, '#');
  std::string line = fmt::format("{} [{:<{}}] {}/{} {}", activity_, bar, kBarWidth, done + 1, steps_, subject);
  // A line that wraps can't be erased, and a name from a file must not command the terminal.
  line.resize(std::min(line.size(), terminal_columns() - 1));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  std::cerr << kEraseLine + line;
}

}  // namespace sievemm::cli
