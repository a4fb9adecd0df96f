#include "core/placement.hpp"

#include <array>

#include "support/expect.hpp"

namespace sievemm {
namespace {

alignas(8) constexpr std::array<char, 64> kBuffer{};

TEST(Placement, OnlyAGpuNeedsAlignedElements) {
  EXPECT_NO_THROW(require_aligned({&kBuffer[1], DType::f16, {4}}, "X"));
  EXPECT_NO_THROW(require_aligned({&kBuffer[2], DType::f16, {4}, cuda()}, "X"));
  EXPECT_NO_THROW(require_aligned({&kBuffer[1], DType::e2m1, {4}, cuda()}, "X"));
  EXPECT_THAT([] { require_aligned({&kBuffer[2], DType::f32, {4}, cuda()}, "X"); },
              testing::is_refused_with("X starts at", "f32", "multiples of 4"));
}

TEST(Placement, AnExtentFollowsNegativeStridesAndNarrowTypes) {
  const auto at = [](int place) { return reinterpret_cast<std::intptr_t>(&kBuffer.at(place)); };
  const TensorView reversed(&kBuffer[32], DType::f16, {3, 4}, {-8, 1});
  EXPECT_EQ(extent_of(reversed).begin, at(0));
  EXPECT_EQ(extent_of(reversed).end, at(40));
  EXPECT_EQ(extent_of(reversed, 1).begin, at(32));
  EXPECT_EQ(extent_of({kBuffer.data(), DType::e2m1, {5}}).end, at(3));
  EXPECT_TRUE(extent_of(reversed).meets({at(39), at(50)}));
  EXPECT_FALSE(extent_of(reversed).meets({at(40), at(50)}));
}

}  // namespace
}  // namespace sievemm
