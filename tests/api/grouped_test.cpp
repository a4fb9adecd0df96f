// A batch whose matrices each have their own tokens.
#include "api/on_device.hpp"
#include "sievemm/verify.hpp"

namespace sievemm::testing {
namespace {

class Grouped : public OnDevice {
 protected:
  static Tensor small_integers(Shape shape, std::int64_t seed) {
    std::vector<float> values(element_count(shape));
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<float>(scramble(i * 4 + seed) % 5) - 2;
    return convert({values.data(), DType::f32, std::move(shape)}, DType::f16);
  }
};

TEST_P(Grouped, IsExactWithAnyStridesAndABiasForEachMatrix) {
  const std::vector<Matrix> w = matrices_of(small_integers({4, 40, 72}, 0));
  const std::vector<std::int32_t> bounds = {1, 1, 30, 37};
  const Tensor ends = copy_to({bounds.data(), DType::s32, {4}}, device);
  const Tensor x = copy_to(small_integers({72, 37}, 1), device);
  const Tensor bias = copy_to(small_integers({40, 4}, 2), device);
  const Tensor y = empty(DType::f32, {20, 37}, device);
  const RunOptions options{.bias = bias.transposed(), .gated = true};
  grouped_matmul(Weight(w, {.device = device}), x.transposed(), ends, y.transposed(), options);
  const Verification result = verify_grouped(w, x.transposed(), ends, y.transposed(), options);
  EXPECT_TRUE(result.ok()) << result.explanation;
  EXPECT_EQ(result.elements, y.size());
  const std::vector<Matrix> reversed(w.rbegin(), w.rend());
  EXPECT_FALSE(verify_grouped(reversed, x.transposed(), ends, y.transposed(), options).ok());
}

TEST_P(Grouped, RefusesAYThatOverlapsAnotherMatrixsTokens) {
  const Weight w(small_integers({2, 8, 8}, 0), {.device = device});
  const std::vector<std::int32_t> bounds = {1, 2};
  const Tensor both = copy_to(small_integers({3, 8}, 1), device);
  const TensorView x(both.data, DType::f16, {2, 8}, device);
  const MutableTensorView y(both.as<std::uint16_t>() + 8, DType::f16, {2, 8}, device);
  EXPECT_THAT([&] { grouped_matmul(w, x, {bounds.data(), DType::s32, {2}}, y); }, is_refused_with("X overlaps Y"));
}

INSTANTIATE_TEST_SUITE_P(On, Grouped, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
