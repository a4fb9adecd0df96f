#pragma once

#include <optional>
#include <vector>

#include "cli/command.hpp"
#include "core/fail.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::cli {

/// The flags that `quantize` and `bench` share.
class QuantizationFlags {
 public:
  void add_options(std::vector<Option>& options, bool is_required) {
    const Option format{"--weight-format", "int4|int8|e4m3|mxfp4|nvfp4", "Round the weights to this format",
                        into(format_, parse_weight_format)};
    options.insert(options.end(), {is_required ? required(format) : format,
                                   {"--group", "32|64|128|row|matrix|block",
                                    "The weights that share a scale; 128 in int4 and a row in 8 bits unless given",
                                    into(group_, parse_group)},
                                   flag("--zero-points", "Give each group of integers a zero point", zero_points_)});
  }

  /// Refuses flags that don't go together.
  std::optional<QuantizeOptions> chosen() const {
    if (!format_ && (group_ || zero_points_)) refuse("--group and --zero-points need a format. Add --weight-format.");
    if (!format_) return std::nullopt;
    const QuantizeOptions options{*format_, group_, zero_points_};
    quantize(zeros(DType::f32, {0, 0}), options);
    return options;
  }

 private:
  std::optional<WeightFormat> format_;
  std::optional<Group> group_;
  bool zero_points_ = false;
};

}  // namespace sievemm::cli
