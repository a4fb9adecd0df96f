// The terms around the product: honest f32 code passes in any order, and a term that is misapplied does not.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "verify/fixture.hpp"

namespace sievemm::verify_testing {
namespace {

using testing::is_refused_with;

SIEVEMM_ON_EACH_DEVICE(VerifyEpilogue);

struct Element {
  float sum, alpha, x_scale, w_scale, beta, c, bias;
};

using Order = float (*)(Element);

constexpr std::array<Order, 3> kOrders{
    [](Element e) { return e.alpha * e.x_scale * e.w_scale * e.sum + e.beta * e.c + e.bias; },
    [](Element e) { return std::fma(e.beta, e.c, std::fma(e.sum * e.x_scale, e.alpha * e.w_scale, e.bias)); },
    [](Element e) { return e.sum * e.w_scale * e.x_scale * e.alpha + (e.bias + e.beta * e.c); },
};

/// A batch of two products with every term, each as a vector where it can be one.
struct Layer {
  static constexpr std::int64_t kTokens = 5;
  static constexpr std::int64_t kRows = 40;
  static constexpr std::int64_t kColumns = 24;

  Tensor w, x, x_scale, w_scale, beta, c, bias;
  float alpha;
  float out_scale;

  template <class Draw>
  Layer(DType dtype, Draw draw, float factor)
      : w(integers(dtype, {2 * kRows, kColumns}, 1)),
        x(draw(dtype, {2, kTokens, kColumns}, 2)),
        x_scale(draw(DType::f32, {2, kTokens}, 3)),
        w_scale(draw(DType::f32, {2, kRows}, 4)),
        beta(draw(DType::f32, {kRows}, 5)),
        c(draw(DType::bf16, {2, kTokens, kRows}, 6)),
        bias(draw(DType::f16, {2, kRows}, 7)),
        alpha(factor),
        out_scale(-3 * factor) {}

  Reference reference(Device device) const {
    const TensorView first(w.data, w.dtype, {kRows, kColumns});
    const TensorView second(w.as<char>() + byte_size(w.dtype, first.size()), w.dtype, first.shape);
    const RunOptions run{.alpha = alpha,
                         .w_scale = w_scale,
                         .x_scale = x_scale,
                         .beta = beta,
                         .c = c,
                         .bias = bias,
                         .activation = Activation::relu,
                         .out_scale = out_scale,
                         .clamp = Clamp{-20, 1}};
    return {std::vector<Matrix>{first, second}, x, run, {.device = device}};
  }

  Tensor y(DType dtype, const std::function<float(Element)>& order) const {
    const Tensor sums = product(w, x, DType::f32);
    const auto at = [](const Tensor& tensor, std::int64_t index) { return static_cast<float>(get(tensor, index)); };
    Tensor result = zeros(dtype, c.shape);
    for (std::int64_t index = 0; index < result.size(); ++index) {
      const std::int64_t token = index / kRows;
      const std::int64_t row = token / kTokens * kRows + index % kRows;
      const float z = order({at(sums, token * 2 * kRows + row), alpha, at(x_scale, token), at(w_scale, row),
                             at(beta, row % kRows), at(c, index), at(bias, row)});
      set(result, index, std::clamp(out_scale * std::max(z, 0.0F), -20.0F, 1.0F));
    }
    return result;
  }
};

Tensor fractions(DType dtype, const Shape& shape, unsigned seed) {
  return dtype == DType::s8 ? integers(dtype, shape, seed) : reals(dtype, shape, seed);
}

TEST_P(VerifyEpilogue, EveryOrderPassesInEveryType) {
  for (const DType dtype : {DType::f16, DType::e4m3, DType::s8}) {
    for (const bool exact : {false, true}) {
      const Layer layer(dtype, exact ? integers : fractions, exact ? 0.25F : 0.7F);
      const Reference reference = layer.reference(device());
      for (const DType out : {DType::f16, DType::bf16, DType::f32, DType::e4m3, DType::e5m2, DType::s8, DType::s32}) {
        for (const Order order : kOrders) {
          const Verification result = reference.judge(layer.y(out, order));
          EXPECT_TRUE(result.ok()) << result.explanation;
          EXPECT_EQ(result.exact, exact);
        }
      }
    }
  }
}

TEST_P(VerifyEpilogue, EachTermThatIsSlightlyOffIsWrong) {
  const Layer layer(DType::f16, fractions, 0.7F);
  const Reference reference = layer.reference(device());
  for (const auto term : {&Element::alpha, &Element::x_scale, &Element::w_scale, &Element::beta, &Element::bias}) {
    const Tensor y = layer.y(DType::f32, [term](Element element) {
      element.*term *= 1.0001F;
      return kOrders[0](element);
    });
    EXPECT_EQ(reference.judge(y).verdict, Verdict::wrong);
  }
}

TEST_P(VerifyEpilogue, TheExactTestEndsWhereSomeOrderRounds) {
  const Tensor w = tensor_of(DType::s8, {1, 1}, {127});
  const auto is_exact = [&](const RunOptions& run) { return judged(w, w, zeros(DType::f32, {1, 1}), run).exact; };
  EXPECT_TRUE(is_exact({.alpha = 1023.0 / 1024}));
  EXPECT_FALSE(is_exact({.alpha = 1023.0 / 1024, .out_scale = 3}));
  EXPECT_FALSE(is_exact({.alpha = 0.1}));
  EXPECT_TRUE(is_exact({.bias = tensor_of(DType::f32, {1}, {0x1p-10})}));
  EXPECT_FALSE(is_exact({.bias = tensor_of(DType::f32, {1}, {0x1p-11})}));
  EXPECT_FALSE(is_exact({.alpha = 0x1p-100, .w_scale = 0x1p-100, .x_scale = 0x1p100}));
  EXPECT_FALSE(is_exact({.activation = Activation::silu}));
}

TEST_P(VerifyEpilogue, AReferenceOutlivesTheCThatYOverwrites) {
  const Tensor w = tensor_of(DType::f16, {2, 1}, {2, 3});
  const Tensor x = tensor_of(DType::f16, {1}, {10});
  const Tensor y = copy_to(tensor_of(DType::f16, {2}, {1, 2}), device());
  const Tensor beta = copy_to(tensor_of(DType::f32, {2}, {5, 7}), device());
  const RunOptions run{.beta = beta, .c = y};
  const Reference reference(w, x, run, {.device = device()});
  copy(tensor_of(DType::f16, {2}, {25, 44}), y);
  copy(zeros(DType::f32, {2}), beta);
  EXPECT_TRUE(reference.judge(y).ok());
  EXPECT_THAT([&] { judged(w, x, y, run); }, is_refused_with("C shares memory with Y", "Reference"));
}

TEST_P(VerifyEpilogue, CIsNotReadWhereBetaIsZero) {
  const Tensor w = tensor_of(DType::f16, {2, 1}, {2, 3});
  const Tensor x = tensor_of(DType::f16, {1}, {10});
  const Tensor c = tensor_of(DType::f16, {2}, {kNan, kNan});
  const Tensor beta = tensor_of(DType::f32, {2}, {0, 1});
  EXPECT_TRUE(judged(w, x, tensor_of(DType::f16, {2}, {20, kNan}), {.beta = beta, .c = c}).ok());
  EXPECT_EQ(judged(w, x, tensor_of(DType::f16, {2}, {kNan, 30}), {.beta = beta, .c = c}).wrong_elements, 2);
  const Tensor y = tensor_of(DType::f16, {2}, {20, 30});
  EXPECT_TRUE(judged(w, x, y, {.beta = 0, .c = y}).ok());
}

TEST_P(VerifyEpilogue, AnOverflowBetweenTwoScalesIsSuspect) {
  const Tensor w = tensor_of(DType::f32, {1, 1}, {0x1p50});
  const RunOptions run{.w_scale = 0x1p-100, .x_scale = 0x1p100};
  const auto verdict = [&](double y) { return judged(w, w, tensor_of(DType::f32, {1, 1}, {y}), run).verdict; };
  EXPECT_EQ(verdict(0x1p100), Verdict::ok);
  EXPECT_EQ(verdict(kInf), Verdict::suspect);
  EXPECT_EQ(verdict(0x1p99), Verdict::wrong);
}

}  // namespace
}  // namespace sievemm::verify_testing
