// Where and how a product runs: what `matmul` and `bench` share.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "sievemm/matmul.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::cli {

/// Throws SystemError if it can't be used.
void require_usable(Device device);

/// The spelling of --dtype.
inline std::string_view type_name(DType dtype, Precision precision) {
  return precision == Precision::tf32 ? "tf32" : name(dtype);
}

/// The type of Y for --out-dtype. Throws InputError for one that a product of `operands` can't write.
DType output_type(DType operands, std::optional<DType> out_dtype);

/// Appends --block, --warp, --instruction, --stages and --split-k.
void add_shape_options(std::vector<Option>& options, PlanOptions& plan);

struct Placement {
  std::optional<Device> device;
  Layout layout = Layout::automatic;
  PlanOptions plan;                                  ///< but for the tokens
  std::optional<QuantizeOptions> quantization = {};  ///< of W

  /// Appends --device, --layout, --threads and the options of a shape.
  void add_options(std::vector<Option>& options);
  /// Without --device: the first GPU that is usable, has a kernel for `dtype` and suits `w`, else the CPU, with a note
  /// on which and why. It never replaces a device that was named: an unusable one is a SystemError, and one without a
  /// kernel an InputError.
  Device choose(DType dtype, const Report& report, Precision precision = Precision::standard,
                std::span<const Matrix> w = {}) const;
  /// Checks a named shape, so that no W is packed in vain, and notes its warnings. Returns `layout`, unless that is
  /// automatic: a shape is for one kernel, so it then takes the first that can run it. `has_pattern` says whether W
  /// fits Layout::two_of_four.
  Layout layout_for_shape(Device chosen, DType dtype, Precision precision, const std::function<bool()>& has_pattern,
                          const Report& report) const;
};

}  // namespace sievemm::cli
