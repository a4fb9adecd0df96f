// The terms around a product, as `matmul` and `verify` take them.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/command.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::cli {

/// RunOptions with the tensors that they point to.
struct Terms {
  RunOptions options;
  std::vector<ConstTensor> tensors;

  /// The same terms, from the host to any device.
  Terms on(Device device) const;
};

/// What decides the shapes that the terms can have.
struct TermShapes {
  Shape y;  ///< before a gate halves it
  bool batched = false;
  bool transposed_c = false;
};

struct TermFiles {
  /// A number, or the name of a tensor.
  using Value = std::variant<float, std::string>;

  Value alpha = 1.0F;
  std::optional<Value> w_scale;
  Value x_scale = 1.0F;
  std::optional<Value> beta;
  Value out_scale = 1.0F;
  std::optional<std::string> c;
  std::optional<std::string> bias;
  Activation activation = Activation::none;
  bool gated = false;
  std::optional<Clamp> clamp;

  /// Appends --alpha, --w-scale, --x-scale, --beta, --c, --bias, --activation, --gated, --out-scale and --clamp.
  void add_options(std::vector<Option>& options);
  /// The tensors that it names, but for C.
  std::vector<std::string> inputs() const;
  /// On the host, in types and shapes that the library takes.
  Terms load(const TermShapes& shapes) const;
};

}  // namespace sievemm::cli
