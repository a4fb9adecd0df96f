#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm {

std::int64_t rounded_tokens(std::int64_t tokens) {
  constexpr std::int64_t kMaxTokens = std::int64_t{1} << 62;
  constexpr std::int64_t kFinestStep = 32;
  if (tokens < 0 || tokens > kMaxTokens) {
    refuse("Cannot round a count of {} tokens. Give one from 0 to {}.", tokens, kMaxTokens);
  }
  const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(tokens)));
  return power <= kFinestStep ? power : round_up(tokens, std::max(kFinestStep, power / 8));
}

}  // namespace sievemm
