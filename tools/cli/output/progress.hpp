#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sievemm::cli {

/// A bar on standard error, if that is a terminal and there are several steps. It is erased at the end.
class Progress {
 public:
  Progress(std::string activity, std::size_t steps);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  /// Starts the next step.
  void step(std::string_view subject) { show(started_++, subject); }
  /// For work whose steps end in groups.
  void show(std::size_t done, std::string_view subject) const;
  /// Before anything else is written to the terminal.
  void erase() const;

 private:
  std::string activity_;
  std::size_t steps_;
  std::size_t started_ = 0;
  bool shown_;
};

}  // namespace sievemm::cli
