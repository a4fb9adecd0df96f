#include "cuda/device/fp8.hpp"

#include <bit>

#include "support/guarded.hpp"

namespace sievemm::kernels {
namespace {

template <Type kType>
void expect_rounding_like_the_hosts(DType dtype) {
  // The high half holds every tie, and the low half steps to either side of it.
  for (u32 high = 0; high < 1 << 16; ++high) {
    for (const u32 low : {0U, 1U, 0xffffU}) {
      const auto value = std::bit_cast<float>(high << 16 | low);
      const u32 found = fp8::from_f32<kType>(high << 16 | low);
      ASSERT_EQ(found, std::isnan(value) ? 0x7f : testing::output_bits(dtype, value)) << value;
    }
  }
}

TEST(Fp8, RoundsToNearestEvenAndSaturates) {
  expect_rounding_like_the_hosts<Type::e4m3>(DType::e4m3);
  expect_rounding_like_the_hosts<Type::e5m2>(DType::e5m2);
}

TEST(Fp8, WidensEveryPairOfE4m3Exactly) {
  for (u32 bytes = 0; bytes < 1 << 16; ++bytes) {
    const u32 pair = fp8::scaled_f16_from_e4m3((bytes & 0xff) << 8 | (bytes >> 8) << 24);
    for (const int half : {0, 1}) {
      const double wanted = decode(DType::e4m3, bytes >> 8 * half & 0xff);
      const double found = 256 * decode(DType::f16, pair >> 16 * half & 0xffff);
      ASSERT_TRUE(found == wanted || (std::isnan(found) && std::isnan(wanted))) << found << " for " << wanted;
    }
  }
}

}  // namespace
}  // namespace sievemm::kernels
