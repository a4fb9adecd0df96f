// A batch whose matrices each have their own tokens.
#include "api/on_device.hpp"
#include "sievemm/verify.hpp"
#include "support/exact_grouped.hpp"
#include "support/quantized.hpp"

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
  EXPECT_THAT([&] { grouped_matmul(w, x, copy_to({bounds.data(), DType::s32, {2}}, device), y); },
              is_refused_with("X overlaps Y"));
}

auto multiplying_by(const Weight& w) {
  return [&w](const auto& x, const auto& ends, const auto& y, const RunOptions& options) {
    grouped_matmul(w, x, ends, y, options);
  };
}

TEST_P(Grouped, IsExactInEveryLayout) {
  for (const Layout layout :
       {Layout::dense, Layout::two_of_four, Layout::bitmap, Layout::split, Layout::gather, Layout::hybrid}) {
    const GroupedCase test{
        .w = integer_batch(5, 70, 100, layout), .counts = {2, 0, 41, 1, 0}, .has_terms = true, .x = {1, 3}};
    const Weight w(test.w, {.device = device, .layout = layout});
    EXPECT_TRUE(ExactGrouped(test, device).is_passed_by(multiplying_by(w))) << name(layout);
  }
}

TEST_P(Grouped, TakesMatricesWhoseColumnsAreInDifferentGroups) {
  for (const bool shuffled : {false, true}) {
    GroupedCase test{.w = {}, .counts = {5, 0, 20}};
    for (const std::uint64_t seed : {1, 2, 3}) {
      Matrix one = whole_quantized({.shuffled = shuffled && seed == 3, .permuted = !shuffled}, 64, 256, DType::f16,
                                   random_integers(0.9, seed));
      QuantizedForm form = std::get<QuantizedForm>(one.form());
      const std::int32_t* index = form.group_index ? form.group_index->as<std::int32_t>() : nullptr;
      form.group_index = tensor_of_bits(DType::s32, {1, 256}, [&](std::int64_t i) {
        return index == nullptr || seed == 1 ? i / 32 : index[(i + seed) % 256];
      });
      test.w.emplace_back(64, 256, form);
    }
    const Weight w(test.w, {.device = device, .layout = Layout::dense});
    EXPECT_TRUE(ExactGrouped(test, device).is_passed_by(multiplying_by(w)));
  }
}

TEST_P(Grouped, KeepsBadEndsToTheirOwnTokens) {
  GroupedCase test{.w = integer_batch(40, 64, 64, Layout::dense), .counts = std::vector(40, 0), .spare_tokens = 0};
  std::vector<std::int32_t> ends(40, 2);
  ends[0] = -5;
  ends[1] = test.counts[1] = 9;
  ends[34] = 1 << 30;
  test.counts[34] = 12;
  const Weight w(test.w, {.device = device});
  const ExactGrouped exact(test, device);
  if (device.is_cuda()) {
    EXPECT_TRUE(exact.is_passed_by(multiplying_by(w), ends));
  } else {
    EXPECT_THAT([&] { exact.is_passed_by(multiplying_by(w), ends); }, is_refused_with("ends[0] is -5"));
  }
}

TEST_P(Grouped, AnOrdinaryBatchIsOneLaunchWithAnyStrides) {
  const std::vector<Matrix> matrices = integer_batch(5, 136, 200, Layout::two_of_four);
  const Weight w(matrices, {.device = device});
  const Tensor bias = filled(5, 136, random_integers(1, 1));
  for (const std::int64_t tokens : {1, 19, 300}) {
    const Plan plan(w, {.tokens = tokens});
    EXPECT_EQ(plan.kernel().ends_with("grouped"), device.is_cuda());
    const Tensor all = filled(10 * tokens, 200, random_integers(0.5, 2, 2));
    for (const std::int64_t step : {tokens, std::int64_t{0}, 2 * tokens}) {
      const Tensor x = reshaped(all, {5, tokens, 200}, {step * 200, 200, 1});
      const Tensor y = empty(DType::f16, {5, tokens, 136}, device);
      plan.run(x, y, {.bias = bias});
      EXPECT_TRUE(Reference(matrices, x, {.bias = bias}).judge(y).ok()) << tokens << " " << step;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Grouped, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
