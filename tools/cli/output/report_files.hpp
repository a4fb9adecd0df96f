#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "io/destination.hpp"

namespace sievemm::cli {

/// The files that a long run reports to. Each is replaced as a whole, so a run that is killed leaves what it last
/// saved.
class ReportFiles {
 public:
  /// The files that the run reads, which none may replace or be more open than.
  explicit ReportFiles(std::vector<std::string> inputs) : inputs_(std::move(inputs)) {}

  /// Refuses a path that can't be written now, before anything is timed. It changes no file.
  void add(const std::string& path, std::function<std::string()> contents);
  void save();
  /// Saves, unless saving would then take more than a twentieth of the run.
  void save_if_due();

 private:
  struct File {
    io::Destination destination;
    std::function<std::string()> contents;
  };

  std::vector<std::string> inputs_;
  std::vector<File> files_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace sievemm::cli
