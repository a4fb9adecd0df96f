// The parts of the operation around the product:
//
//   Y[n,m] = clamp(out_scale · activation(alpha · x_scale[n] · w_scale[m] · (X·Wᵀ)[n,m] + beta[m] · C[n,m] + bias[m]))
//
// If it is gated, W's rows alternate between a gate and an up. With Z for the activation's argument above:
//
//   Y[n,j] = clamp(out_scale · activation(Z[n,2j]) · Z[n,2j+1])
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sievemm/tensor.hpp"

namespace sievemm {

enum class Activation : std::uint8_t {
  none,
  relu,
  gelu,  ///< the erf form
  gelu_tanh,
  silu,
};

/// The spelling of `--activation`.
std::string_view name(Activation activation);
Activation parse_activation(std::string_view text);

/// A number, or f32 values on the operands' device, which are read when the product runs. A tensor of one element
/// stands for all.
struct Factor {
  float number = 1;  ///< unused with a tensor
  std::optional<TensorView> tensor;

  /// Throws InputError for a number that f32 would turn into 0 or Inf.
  Factor(double value) : number(static_cast<float>(value)) {
    if (number != value) require_fit(value);
  }
  template <class Void>
  Factor(const BasicView<Void>& values) : tensor(values) {}

  /// A 0 that can be told from one that the caller gave.
  static Factor absent() {
    Factor zero = 0;
    zero.given_ = false;
    return zero;
  }

  bool is(float value) const { return !tensor && number == value; }
  bool is_absent() const { return !given_ && is(0); }

 private:
  static void require_fit(double value);

  bool given_ = true;
};

struct Clamp {
  float low = 0;
  float high = 0;
};

}  // namespace sievemm
