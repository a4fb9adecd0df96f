#include "sievemm/tensor.hpp"

#include <limits>
#include <vector>

#include "support/expect.hpp"

namespace sievemm {
namespace {

using testing::is_refused_with;

TEST(Tensor, ConvertFollowsStrides) {
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  const Tensor result = convert(TensorView(values.data(), DType::f32, {2, 3}).transposed(), DType::f64);
  EXPECT_EQ(result.shape, (Shape{3, 2}));
  EXPECT_THAT(std::vector(result.as<double>(), result.as<double>() + 6), ::testing::ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST(Tensor, ConvertNamesTheFirstValueThatOverflows) {
  const std::vector<float> values{1, 2, 3, 70000, 80000, 6};
  EXPECT_THAT([&] { convert({values.data(), DType::f32, {2, 3}}, DType::f16); },
              is_refused_with("70000", "[1, 0]", "f16"));
}

TEST(Tensor, ConvertRefusesToChangeAValueIntoAnInteger) {
  for (const DType dtype : {DType::s8, DType::u8, DType::s16, DType::s32, DType::u64}) {
    const std::vector<float> values{3, -0.0F, 100.5, 0.25};
    EXPECT_THAT([&] { convert({values.data(), DType::f32, {4}}, dtype); },
                is_refused_with("100.5", "[2]", "no integer"));
    const Tensor back = convert(convert({values.data(), DType::f32, {2}}, dtype), DType::f32);
    EXPECT_THAT(std::vector(back.as<float>(), back.as<float>() + 2), ::testing::ElementsAre(3, 0));
  }
}

TEST(Tensor, ConvertIsExactBetweenIntegers) {
  const auto converted = [](std::int64_t value, DType dtype) { return convert({&value, DType::s64, {1}}, dtype); };
  constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
  EXPECT_EQ(*converted(kLargest, DType::u64).as<std::uint64_t>(), kLargest);
  EXPECT_EQ(*convert(converted(kLargest, DType::u64), DType::s64).as<std::int64_t>(), kLargest);
  EXPECT_EQ(*convert(converted(-128, DType::s8), DType::s32).as<std::int32_t>(), -128);
  EXPECT_EQ(*converted(255, DType::u8).as<std::uint8_t>(), 255);
  for (const std::int64_t value : {-129, 128})
    EXPECT_THAT([&] { converted(value, DType::s8); }, is_refused_with("fit s8"));
  EXPECT_THAT([&] { converted(-1, DType::u64); }, is_refused_with("fit u64"));
}

TEST(Tensor, RefusesShapesThatCannotExist) {
  EXPECT_THAT([] { zeros(DType::f32, {2, -1}); }, is_refused_with("2x-1", "negative"));
  EXPECT_THAT([] { zeros(DType::f32, {1LL << 40, 1LL << 40}); }, is_refused_with("2^56"));
}

TEST(DType, ParsesAnyCaseAndFrameworkNames) {
  EXPECT_EQ(parse_dtype("BF16"), DType::bf16);
  EXPECT_EQ(parse_dtype("float16"), DType::f16);
  EXPECT_THAT([] { parse_dtype("f17"); }, is_refused_with("'f17'", "bf16"));
  for (int i = 0; i <= static_cast<int>(DType::c64); ++i) {
    EXPECT_EQ(parse_dtype(name(static_cast<DType>(i))), static_cast<DType>(i));
  }
}

}  // namespace
}  // namespace sievemm
