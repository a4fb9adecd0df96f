#include "sievemm/tensor.hpp"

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
