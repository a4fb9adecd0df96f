// The GEMM flags of CUTLASS's profiler. It computes D = alpha·A·B + beta·C: A is our W, B is Xᵀ, and C and D are Yᵀ.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/workloads/workload.hpp"

namespace sievemm::cli::profiler {

/// Each flag takes a list, and every combination of their values is run.
class Flags {
 public:
  /// Appends them, and lets --stages take a list too.
  void add_options(std::vector<Option>& options);

  /// The workload's sweeps for each combination. One that can't run is left out with a note, unless none can.
  std::vector<bench::Sweep> sweeps(const Workload& workload, Placement placement, const Report& report,
                                   std::vector<std::string>& notes) const;

  /// The file that the profiler would write for --output.
  std::optional<std::string> csv_path() const;
  /// What --providers means as --peers.
  const std::optional<std::vector<std::string>>& peers() const { return peers_; }
  int warm_up_launches() const { return warm_up_; }

 private:
  void add_run_options(std::vector<Option>& options);
  void take_kernels(std::string_view text);
  int turns(int otherwise) const;
  std::optional<CutlassRule> rule() const;

  std::map<std::string, std::vector<std::string>> lists_;
  std::vector<std::string> kernels_;  ///< the patterns that are for our own names
  std::optional<std::string> output_;
  std::optional<std::vector<std::string>> peers_;
  std::optional<double> epsilon_;
  std::optional<double> nonzero_floor_;
  int iterations_ = 0;
  int least_iterations_ = 0;
  int warm_up_ = 1;
};

}  // namespace sievemm::cli::profiler
