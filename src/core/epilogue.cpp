#include "sievemm/epilogue.hpp"

#include <array>
#include <cmath>

#include "core/epilogue.hpp"
#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"

namespace sievemm {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"none", "relu", "gelu", "gelu-tanh", "silu"};

constexpr bool agree(Activation activation, epilogue::Curve curve) {
  return static_cast<int>(activation) == static_cast<int>(curve);
}

static_assert(agree(Activation::relu, epilogue::Curve::relu) && agree(Activation::gelu, epilogue::Curve::gelu) &&
              agree(Activation::gelu_tanh, epilogue::Curve::gelu_tanh) &&
              agree(Activation::silu, epilogue::Curve::silu));

}  // namespace

void Factor::require_fit(double value) {
  if (const auto rounded = static_cast<float>(value); rounded == 0 || std::isinf(rounded)) {
    refuse("The factor {} does not fit f32, in which the terms are computed. Keep its magnitude from 1e-45 to 3e38.",
           value);
  }
}

std::string_view name(Activation activation) { return kNames.at(static_cast<std::size_t>(activation)); }

Activation parse_activation(std::string_view text) {
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    if (lower_case(trim(text)) == kNames[i]) return static_cast<Activation>(i);
  }
  refuse("'{}' is not an activation. Choose relu, gelu, gelu-tanh, silu or none.", text);
}

}  // namespace sievemm
