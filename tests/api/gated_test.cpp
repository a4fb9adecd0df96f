// The epilogue that multiplies a gate's activation by its up.
#include "api/on_device.hpp"

namespace sievemm::testing {
namespace {

using ::testing::HasSubstr;

class Gated : public OnDevice {
 protected:
  /// With `flip` 1, each row changes places with its neighbour.
  static Tensor reals(std::int64_t rows, std::int64_t columns, int seed, int flip = 0) {
    std::vector<float> values;
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      const std::int64_t place = (i / columns ^ flip) * columns + i % columns;
      values.push_back(static_cast<float>(scramble(place * 16 + seed) % 2001) / 4000 - 0.25F);
    }
    return convert({values.data(), DType::f32, {rows, columns}}, DType::f16);
  }

  Tensor gated_product(const Matrix& w, const Tensor& x, const RunOptions& options, DType dtype = DType::f16) const {
    const Tensor y = empty(dtype, {x.shape[0], w.rows() / 2}, device);
    matmul(Weight(w, {.device = device}), copy_to(x, device), y, options);
    return copy_to(y, cpu());
  }
};

TEST_P(Gated, IsExactInEveryLayout) {
  ExactEpilogue whole = ExactEpilogue::whole(DType::f32);
  whole.relu = whole.gated = true;
  for (const Layout layout :
       {Layout::dense, Layout::bitmap, Layout::two_of_four, Layout::split, Layout::gather, Layout::hybrid}) {
    for (const std::int64_t n : {7, 263}) {
      ExactCase test{.m = 266, .k = 1100, .n = n, .w = two_of_four(), .epilogue = {.gated = true}};
      expect_exact(test, layout);
      test.m = 272;  // such rows could leave through TMA
      test.y_dtype = DType::f16;
      expect_exact(test, layout);
      test.bias = DType::f16;
      test.epilogue = whole;
      test.y.column_major = true;
      expect_exact(test, layout);
    }
  }
}

TEST_P(Gated, IsExactInEveryType) {
  for (const auto [dtype, precision] : kSparseTypes) {
    for (const DType y_dtype : output_types(dtype)) {
      expect_exact({.m = 70,
                    .k = 264,
                    .n = 7,
                    .w = structured(precision),
                    .dtype = dtype,
                    .precision = precision,
                    .y_dtype = y_dtype,
                    .epilogue = {.relu = true, .gated = true}},
                   Layout::two_of_four);
    }
  }
}

TEST_P(Gated, PassesTheVerifierWithEachActivation) {
  const Tensor w = reals(200, 1024, 1);
  const Tensor x = reals(16, 1024, 2);
  for (const Matrix& matrix : {Matrix(w), quantize(w, {WeightFormat::int4})}) {
    for (const Activation activation :
         {Activation::none, Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::silu}) {
      for (const DType dtype : {DType::f16, DType::f32}) {
        const RunOptions options{.alpha = 3, .activation = activation, .out_scale = -0.7, .gated = true};
        const Verification result =
            verify(matrix, x, gated_product(matrix, x, options, dtype), options, {.device = device});
        EXPECT_TRUE(result.ok()) << name(activation) << ": " << result.explanation;
      }
    }
  }
}

TEST_P(Gated, TheVerifierTellsGateFromUp) {
  const Tensor w = reals(64, 512, 1);
  const Tensor x = reals(8, 512, 2);
  const RunOptions options{.activation = Activation::silu, .gated = true};
  const auto verdict = [&](const Tensor& y) { return verify(w, x, y, options, {.device = device}).verdict; };
  EXPECT_EQ(verdict(gated_product(reals(64, 512, 1, 1), x, options)), Verdict::wrong);
  EXPECT_EQ(verdict(gated_product(w, x, {.activation = Activation::gelu, .gated = true})), Verdict::wrong);
  EXPECT_EQ(verdict(gated_product(w, x, {.activation = Activation::silu, .out_scale = 1.01, .gated = true})),
            Verdict::wrong);

  const Tensor y = gated_product(w, x, options, DType::f32);
  std::fill_n(y.as<float>() + 7 * y.strides[0], 32, 0.0F);
  const Examination examined = Examiner(w, x, options).examine(y);
  EXPECT_EQ(examined.verification.wrong_elements, 32);
  EXPECT_THAT(examined.diagnosis.value_or(Diagnosis{}).explanation, HasSubstr("all rows of token 7"));
}

TEST_P(Gated, IntegersGetTheExactTest) {
  const Tensor w = tensor_of(DType::f16, 32, 64, random_integers(1, 1));
  const Tensor x = tensor_of(DType::f16, 4, 64, random_integers(1, 2));
  const RunOptions options{.activation = Activation::relu, .gated = true};
  const Tensor y = gated_product(w, x, options, DType::f32);
  const Verification result = verify(w, x, y, options, {.device = device});
  EXPECT_TRUE(result.ok() && result.exact) << result.explanation;
  y.as<float>()[5] += 1;
  EXPECT_EQ(verify(w, x, y, options, {.device = device}).wrong_elements, 1);
}

TEST_P(Gated, RefusesShapesThatDoNotPair) {
  const Tensor x = ones(8, 2);
  const Tensor y = empty(DType::f32, {8, 2}, device);
  const Weight weight(ones(4, 2));
  EXPECT_THAT([&] { matmul(Weight(ones(5, 2)), x, y, {.gated = true}); }, is_refused_with("5 rows", "pairs"));
  EXPECT_THAT([&] { product(weight, x, {.gated = true}); }, is_refused_with("Y is 8x4", "gated, is 8x2"));
  EXPECT_THAT([&] { matmul(weight, x, y, {.beta = 1, .c = y, .gated = true}); },
              is_refused_with("C is 8x2", "each gate and up, 8x4"));
}

INSTANTIATE_TEST_SUITE_P(On, Gated, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
