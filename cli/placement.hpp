// Where and how a product runs: what `matmul` and `bench` share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::cli {

struct DeviceChoice {
  Device device;
  std::string reason;  ///< a clause for the user; empty if they named the device
};

/// Without `wanted`: the first GPU that is usable and multiplies `dtype`, else the CPU. It never replaces a device
/// that was named: an unusable one is a SystemError, and an unsupported type an InputError.
DeviceChoice choose_device(std::optional<Device> wanted, DType dtype);

/// Throws SystemError if it can't be used.
void require_usable(Device device);

/// The type of Y for --out-dtype. Throws InputError for one that a product of `operands` can't write.
DType output_type(DType operands, std::optional<DType> out_dtype);

struct Placement {
  std::optional<Device> device;
  Layout layout = Layout::automatic;
  PlanOptions plan;  ///< but for the tokens

  /// Appends --device, --layout, --threads, --block, --stages and --split-k.
  void add_options(std::vector<Option>& options);
  /// choose_device(), with a note on what `auto` took and why.
  Device choose(DType dtype, const Report& report) const;
};

}  // namespace sievemm::cli
