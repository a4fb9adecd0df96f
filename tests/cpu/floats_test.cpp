#include "cpu/floats.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "core/element.hpp"

namespace sievemm::cpu_backend {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class Element>
void expect_exact_widening(DType dtype) {
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    const auto expected = static_cast<float>(decode(dtype, bits));
    const float widened = widen(static_cast<Element>(bits));
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(widened)) << bits;
    } else {
      ASSERT_EQ(std::bit_cast<std::uint32_t>(widened), std::bit_cast<std::uint32_t>(expected)) << bits;
    }
  }
}

/// Every sign, exponent and leading fraction, with the low bits of a tie and of its two neighbours.
template <class Element>
void expect_nearest_even(DType dtype) {
  for (std::uint32_t high = 0; high < 1U << 20; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0xfffU}) {
      const auto value = std::bit_cast<float>(high << 12 | low);
      const auto narrowed = static_cast<std::uint64_t>(narrow<Element>(value));
      const std::uint64_t overflow = *encode(dtype, std::copysign(kInfinity, value));
      const bool right =
          std::isnan(value) ? std::isnan(decode(dtype, narrowed)) : narrowed == encode(dtype, value).value_or(overflow);
      ASSERT_TRUE(right) << value << " became " << narrowed;
    }
  }
}

TEST(CpuFloats, WidensEveryF16) { expect_exact_widening<F16>(DType::f16); }
TEST(CpuFloats, WidensEveryBF16) { expect_exact_widening<BF16>(DType::bf16); }
TEST(CpuFloats, RoundsToTheNearestEvenF16) { expect_nearest_even<F16>(DType::f16); }
TEST(CpuFloats, RoundsToTheNearestEvenBF16) { expect_nearest_even<BF16>(DType::bf16); }

}  // namespace
}  // namespace sievemm::cpu_backend
