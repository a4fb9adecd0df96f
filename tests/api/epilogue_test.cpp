// The terms around the product.
#include <cmath>
#include <limits>
#include <numbers>

#include "api/on_device.hpp"

namespace sievemm::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class Epilogue : public OnDevice {
 protected:
  /// What the rest of the epilogue makes of these values, which come in as the bias of an empty W.
  std::vector<float> applied_to(const std::vector<float>& values, RunOptions options, DType dtype = DType::f16,
                                DType y_dtype = DType::f32) const {
    const Tensor bias = holding(values, {std::ssize(values)});
    options.bias = bias;
    std::vector<float> y =
        product(Weight(zeros(dtype, {bias.size(), 4}), {.device = device}), ones(8, 4, dtype), options, y_dtype);
    y.resize(values.size());
    return y;
  }
};

TEST_P(Epilogue, IsExactAsAWholeInEveryType) {
  for (const auto [dtype, precision] : kSparseTypes) {
    for (const DType y_dtype : output_types(dtype)) {
      ExactCase test{.m = 70,
                     .k = 264,
                     .n = 7,
                     .w = structured(precision),
                     .dtype = dtype,
                     .precision = precision,
                     .y_dtype = y_dtype,
                     .bias = DType::bf16,
                     .epilogue = ExactEpilogue::whole(y_dtype)};
      expect_exact(test, Layout::two_of_four);
      test.epilogue.c_dtype.reset();
      test.epilogue.relu = test.y.column_major = true;
      expect_exact(test, Layout::two_of_four);
    }
  }
}

TEST_P(Epilogue, EachTermIsExactAloneInEachForm) {
  std::vector<ExactEpilogue> epilogues = {{.relu = true}, {.clamp = Clamp{-3, kInfinity}}};
  for (const Given given : {Given::number, Given::device_scalar, Given::vector}) {
    epilogues.insert(epilogues.end(), {{.w_scale = given}, {.x_scale = given}, {.beta = given}});
    if (given != Given::vector) epilogues.insert(epilogues.end(), {{.alpha = given}, {.out_scale = given}});
  }
  for (const DType c_dtype : {DType::f16, DType::bf16, DType::f32, DType::e4m3, DType::e5m2, DType::s8, DType::s32}) {
    epilogues.push_back({.beta = Given::vector, .c_dtype = c_dtype, .c = {1, 3, true}});
  }
  for (const ExactEpilogue& epilogue : epilogues) {
    expect_exact({.m = 70, .k = 264, .n = 7, .y_dtype = DType::f16, .epilogue = epilogue}, Layout::bitmap);
    expect_exact({.m = 70,
                  .k = 264,
                  .n = 7,
                  .w = two_of_four(),
                  .dtype = DType::s8,
                  .y_dtype = DType::s32,
                  .epilogue = epilogue},
                 Layout::two_of_four);
  }
}

TEST_P(Epilogue, IsExactWithManyTokens) {
  for (const Layout layout : {Layout::bitmap, Layout::two_of_four}) {
    expect_exact({.m = 163,
                  .k = 1100,
                  .n = 263,
                  .w = two_of_four(),
                  .y_dtype = DType::f16,
                  .bias = DType::f16,
                  .epilogue = ExactEpilogue::whole(DType::f32)},
                 layout);
  }
}

double reference(Activation activation, double x) {
  switch (activation) {
    case Activation::gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::silu: return x / (1 + std::exp(-x));
    default: return std::max(x, 0.0);
  }
}

TEST_P(Epilogue, ActivationsAgreeWithF64) {
  std::vector<float> inputs = {-1e30F, -1e4F, -100, 1e-20F, 100, 1e4F, 1e30F};
  for (int i = -384; i <= 384; ++i) inputs.push_back(static_cast<float>(i) / 32);
  for (const Activation activation : {Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::silu}) {
    const std::vector<float> y = applied_to(inputs, {.activation = activation});
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_NEAR(y[i], reference(activation, inputs[i]), 1e-6 * std::abs(inputs[i]))
          << name(activation) << " of " << inputs[i];
    }
    EXPECT_THAT(applied_to({kNan}, {.activation = activation, .clamp = Clamp{0, 6}}), ElementsAre(IsNan()));
  }
}

TEST_P(Epilogue, NarrowOutputsSaturateAndWideOnesOverflow) {
  const std::vector<float> extremes = {1e10F, -kInfinity, kNan, 2.5F, -3.5F};
  const auto stored = [&](DType dtype, DType y_dtype) { return applied_to(extremes, {}, dtype, y_dtype); };
  EXPECT_THAT(stored(DType::e4m3, DType::e4m3), ElementsAre(448, -448, IsNan(), 2.5, -3.5));
  EXPECT_THAT(stored(DType::e4m3, DType::e5m2), ElementsAre(57344, -57344, IsNan(), 2.5, -3.5));
  EXPECT_THAT(stored(DType::s8, DType::s8), ElementsAre(127, -128, 0, 2, -4));
  EXPECT_THAT(stored(DType::s8, DType::s32), ElementsAre(0x1p31F, -0x1p31F, 0, 2, -4));
  EXPECT_THAT(stored(DType::s8, DType::f16), ElementsAre(kInfinity, -kInfinity, IsNan(), 2.5, -3.5));
}

TEST_P(Epilogue, CIsNotReadWhileBetaIsZero) {
  const TensorView nowhere(nullptr, DType::f16, {8, 4}, device);
  EXPECT_THAT(product(Weight(ones(4, 2)), ones(8, 2), {.beta = 0, .c = nowhere}), Each(2));
}

TEST_P(Epilogue, RefusesWhatItWouldDropInSilence) {
  const Weight weight(ones(4, 2));
  const Tensor c = ones(8, 4);
  EXPECT_THAT([&] { product(weight, ones(8, 2), {.c = c}); }, is_refused_with("C has no effect without beta"));
  EXPECT_THAT([&] { product(weight, ones(8, 2), {.alpha = 1e-50}); }, is_refused_with("1e-50", "f32"));
  EXPECT_THAT([&] { product(weight, ones(8, 2), {.w_scale = -1e50}); }, is_refused_with("-1e+50", "f32"));
}

TEST_P(Epilogue, ScalesOnTheDeviceAreReadAtEachRun) {
  const Weight weight(ones(4, 2));
  const Tensor alpha = empty(DType::f32, {}, device);
  const RunOptions options{.alpha = alpha};
  for (const float value : {3.0F, 5.0F}) {
    copy(holding({value}, {}), alpha);
    EXPECT_THAT(product(weight, ones(8, 2), options), Each(2 * value));
  }
}

TEST_P(Epilogue, RefusesTermsThatDoNotFit) {
  const Weight weight(ones(4, 2));
  const Tensor x = ones(8, 2);
  const Tensor y = empty(DType::f32, {8, 4}, device);
  const auto run = [&](const RunOptions& options) { return [&, options] { matmul(weight, x, y, options); }; };
  const Tensor memory = empty(DType::f32, {64}, device);
  const auto floats = [&](const Shape& shape) { return reshaped(memory, shape); };
  EXPECT_THAT(run({.alpha = floats({4})}), is_refused_with("alpha is 4", "one value"));
  EXPECT_THAT(run({.out_scale = floats({0})}), is_refused_with("out_scale is 0", "one value"));
  EXPECT_THAT(run({.w_scale = floats({8})}), is_refused_with("w_scale is 8", "vector of 4"));
  EXPECT_THAT(run({.x_scale = floats({4})}), is_refused_with("x_scale is 4", "each token (8)"));
  EXPECT_THAT(run({.beta = floats({1, 4}), .c = y}), is_refused_with("beta is 1x4", "vector of 4"));
  EXPECT_THAT(run({.w_scale = reshaped(x, {4})}), is_refused_with("w_scale is f16", "f32"));
  EXPECT_THAT(run({.alpha = TensorView(memory.data, DType::f32, {}, cuda(7))}), is_refused_with("alpha is on cuda:7"));
  EXPECT_THAT(run({.alpha = TensorView(memory.as<char>() + 2, DType::f32, {}, device)}),
              is_refused_with("alpha starts at"));
  EXPECT_THAT(run({.alpha = reshaped(y, {})}), is_refused_with("alpha overlaps Y"));
  EXPECT_THAT(run({.bias = reshaped(y, {4})}), is_refused_with("bias overlaps Y"));
  EXPECT_THAT(run({.bias = TensorView(memory.data, DType::s32, {4}, device)}),
              is_refused_with("bias is s32", "bf16 or f32"));
  EXPECT_THAT(run({.beta = 1}), is_refused_with("no C"));
  EXPECT_THAT(run({.beta = floats({4})}), is_refused_with("no C"));
  EXPECT_THAT(run({.beta = 1, .c = floats({4, 8})}), is_refused_with("C is 4x8", "8x4"));
  EXPECT_THAT(run({.beta = 1, .c = TensorView(memory.data, DType::f64, {8, 4}, device)}), is_refused_with("C is f64"));
  EXPECT_THAT(run({.beta = 1, .c = reshaped(y, {8, 4}, {1, 8})}), is_refused_with("C overlaps Y without being Y"));
  EXPECT_THAT(run({.beta = 1, .c = TensorView(y.data, DType::f16, {8, 4}, device)}), is_refused_with("C overlaps Y"));
  EXPECT_THAT(run({.activation = static_cast<Activation>(9)}), is_refused_with("9 is not an Activation"));
  EXPECT_THAT(run({.clamp = Clamp{2, 1}}), is_refused_with("from 2 to 1"));
  EXPECT_THAT(run({.clamp = Clamp{0, kNan}}), is_refused_with("to nan"));
}

INSTANTIATE_TEST_SUITE_P(On, Epilogue, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
