#include "core/element.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

namespace sievemm {
namespace {

constexpr std::array kNarrowTypes = {DType::f16,      DType::bf16, DType::e4m3, DType::e5m2, DType::e4m3fnuz,
                                     DType::e5m2fnuz, DType::e2m1, DType::e2m3, DType::e3m2, DType::s8,
                                     DType::s16,      DType::u8,   DType::u16};

TEST(Element, EveryBitPatternSurvivesDecodingAndAgreesOnZero) {
  for (const DType dtype : kNarrowTypes) {
    for (std::uint64_t bits = 0; bits >> bit_width(dtype) == 0; ++bits) {
      const double value = decode(dtype, bits);
      ASSERT_EQ(is_zero(dtype, bits), value == 0) << name(dtype) << " " << bits;
      if (std::isnan(value)) continue;
      ASSERT_EQ(encode(dtype, value), bits) << name(dtype);
    }
  }
}

TEST(Element, LargestValuesAreTheFormatsOwn) {
  EXPECT_EQ(decode(DType::f16, 0x7bff), 65504);
  EXPECT_EQ(decode(DType::e4m3, 0x7e), 448);
  EXPECT_EQ(decode(DType::e5m2, 0x7b), 57344);
  EXPECT_EQ(decode(DType::e4m3fnuz, 0x7f), 240);
  EXPECT_EQ(decode(DType::e2m1, 0x7), 6);
  EXPECT_EQ(decode(DType::e2m3, 0x1f), 7.5);
  EXPECT_EQ(decode(DType::e3m2, 0x1f), 28);
}

TEST(Element, Byte0x80DependsOnTheType) {
  EXPECT_TRUE(is_zero(DType::e4m3, 0x80));
  EXPECT_TRUE(std::isnan(decode(DType::e4m3fnuz, 0x80)));
  EXPECT_EQ(decode(DType::s8, 0x80), -128);
}

TEST(Element, RoundsToNearestEvenAndReportsOverflow) {
  EXPECT_EQ(encode(DType::f16, 2049), encode(DType::f16, 2048));
  EXPECT_EQ(encode(DType::f16, 2051), encode(DType::f16, 2052));
  EXPECT_EQ(encode(DType::f16, 0x1p-25), 0U);
  EXPECT_EQ(encode(DType::f16, 65519), 0x7bffU);
  EXPECT_EQ(encode(DType::f16, 65520), std::nullopt);
  EXPECT_EQ(encode(DType::f32, 1e308), std::nullopt);
  EXPECT_EQ(encode(DType::s8, 127.5), std::nullopt);
  EXPECT_EQ(encode(DType::e2m1, NAN), std::nullopt);
}

TEST(Element, SixBitElementsLieLowestBitFirst) {
  std::array<std::uint8_t, 3> bytes{};
  for (int i = 0; i < 4; ++i) store_bits(bytes.data(), 6, i, 0x21 + i);
  EXPECT_EQ(bytes, (std::array<std::uint8_t, 3>{0xa1, 0x38, 0x92}));
  for (int i = 0; i < 4; ++i) EXPECT_EQ(load_bits(bytes.data(), 6, i), 0x21U + i);
}

}  // namespace
}  // namespace sievemm
