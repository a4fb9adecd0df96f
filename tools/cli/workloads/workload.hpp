// The products that are timed: what `bench` and `tune` share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/suites.hpp"
#include "cli/placement.hpp"
#include "cli/quantization.hpp"
#include "cli/tensors/chooser.hpp"

namespace sievemm::cli {

/// A type, or tf32.
bench::Types parse_operands(std::string_view text);

struct Workload {
  bench::Selection selection;
  Chooser chooser;
  QuantizationFlags quantization;
  std::optional<std::vector<bench::Types>> operands;
  std::optional<DType> out_dtype;
  bool fast_accumulation = false;
  int turns = bench::kDefaultTurns;

  /// All but --suite, --with-uniform, --experts and --top.
  std::vector<Option> options();
  std::vector<bench::Types> operand_types() const { return operands.value_or(std::vector<bench::Types>(1)); }
  /// What --weights has it read.
  std::vector<std::string> inputs() const;
  /// One for each type and part of a suite, all on the device that `placement` chooses.
  std::vector<bench::Sweep> sweeps(Placement placement, const Report& report) const;

 private:
  std::vector<bench::Sweep> sweeps_of(const bench::Selection& part, Placement placement, const Report& report) const;
};

}  // namespace sievemm::cli
