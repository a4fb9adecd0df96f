// An earlier run, read from its JSON, that rows are compared with.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/report/report.hpp"

namespace sievemm::bench {

/// Faster or slower only by more than the two spreads, the change of the clock, and what runs differ by anyway.
Change judge_change(const Timing& earlier, const Timing& later, Device device);

class Baseline {
 public:
  /// Throws InputError unless the file is what `bench --json` prints.
  explicit Baseline(const std::string& path);

  const std::string& device_name() const { return device_name_; }
  /// Empty unless both runs have a time for the row's provider and case. Of several, the one with its layout and kernel
  /// counts.
  std::optional<Comparison> compare(const Report& report, const Row& row) const;

 private:
  struct Result {
    Timing timing;
    std::string layout;
    std::string kernel;
  };

  void read(const std::string& path);

  std::string device_name_;
  std::map<std::string, std::vector<Result>> results_;
};

}  // namespace sievemm::bench
