#include "bench/problem.hpp"

#include <fmt/core.h>

#include <cmath>

namespace sievemm::bench {

std::string describe(const Terms& terms) {
  std::string text;
  const auto add = [&](const std::string& part) { text += fmt::format("{}{}", text.empty() ? "" : ", ", part); };
  if (terms.alpha != 1) add(fmt::format("alpha {}", terms.alpha));
  if (terms.beta != 0) add(fmt::format("beta {}", terms.beta));
  if (terms.top > 0) add(fmt::format("top {} of {} experts", terms.top, terms.batch));
  if (terms.top == 0 && terms.batch != 1) add(fmt::format("batch {}", terms.batch));
  for (const auto& [operand, order] : {std::pair("W", terms.w), {"X", terms.x}, {"Y", terms.y}}) {
    if (order == Order::column_major) add(fmt::format("{} column-major", operand));
  }
  if (terms.c) add(fmt::format("C {}-major", name(*terms.c)));
  if (terms.x_dtype) add(fmt::format("X in {}", name(*terms.x_dtype)));
  if (terms.c_dtype) add(fmt::format("C in {}", name(*terms.c_dtype)));
  return text;
}

float Problem::alpha() const {
  if (types.operands != DType::s8 || types.output == DType::s32) return terms.alpha;
  constexpr float kAsFractions = 0x1p-14F;  // both operands then lie in (-1, 1), as those of other types do
  if (types.output != DType::s8) return terms.alpha * kAsFractions;
  // A sum of k such products is about sqrt(k) / 3, and this takes it to about 20.
  return terms.alpha * std::ldexp(kAsFractions, 6 - std::ilogb(static_cast<double>(k)) / 2);
}

}  // namespace sievemm::bench
