// Batches of matrices, and one matrix shared by X's leading dimensions.
#include "api/on_device.hpp"
#include "api/products.hpp"

namespace sievemm::testing {
namespace {

constexpr std::int64_t kBatch = 3;
constexpr std::int64_t kBatchRows = 37;
constexpr std::int64_t kBatchColumns = 72;
constexpr std::int64_t kBatchTokens = 6;

class Batch : public OnDevice {
 protected:
  Tensor integers(const Shape& shape, std::uint64_t seed, DType dtype = DType::f32) const {
    return reshaped(filled(1, element_count(shape), random_integers(1, seed), dtype), shape);
  }

  /// Element i of a term in row order, which repeats if the term is short.
  static double at(const std::vector<float>& values, std::size_t i) { return values[i % values.size()]; }

  /// The terms are w_scale, x_scale, beta, C and the bias, all as tensors.
  void expect_right(const TensorView& w, const TensorView& x, const RunOptions& options) const {
    const auto weights = values_of(w);
    const auto inputs = values_of(x);
    const auto w_scale = values_of(*options.w_scale.tensor);
    const auto x_scale = values_of(*options.x_scale.tensor);
    const auto beta = values_of(*options.beta.tensor);
    const auto c = values_of(*options.c);
    const auto bias = values_of(*options.bias);
    const std::vector<float> y = product(Weight(w), x, options);
    for (std::size_t i = 0; i < y.size(); ++i) {
      const std::size_t token = i / kBatchRows;
      const std::size_t row = token / kBatchTokens * kBatchRows + i % kBatchRows;
      double sum = 0;
      for (int j = 0; j < kBatchColumns; ++j)
        sum += at(weights, row * kBatchColumns + j) * inputs[token * kBatchColumns + j];
      ASSERT_EQ(y[i], at(x_scale, token) * at(w_scale, row) * sum + at(beta, row) * c[i] + at(bias, row)) << i;
    }
  }

  /// Tries X, C and x_scale with tokens that merge into one dimension, and each in turn with tokens that don't.
  void expect_right_in_any_order(const TensorView& w, const Shape& by_row) const {
    const auto with_tokens = [&](std::int64_t last, bool exchanged, std::uint64_t seed, DType dtype) {
      const Tensor values = integers({kBatch, 2, 3, last}, seed, dtype);
      return exchanged ? reshaped(values, values.shape, {last, kBatch * last, 2 * kBatch * last, 1}) : values;
    };
    const std::array rows = {integers(by_row, 5), integers(by_row, 6), integers(by_row, 7, DType::f16)};
    for (int exchanged = 0; exchanged < 4; ++exchanged) {
      const Tensor x = with_tokens(kBatchColumns, exchanged == 1, 2, DType::f16);
      const Tensor c = with_tokens(kBatchRows, exchanged == 2, 3, DType::f16);
      Tensor x_scale = with_tokens(1, exchanged == 3, 4, DType::f32);
      x_scale.shape.pop_back();
      x_scale.strides.pop_back();
      expect_right(w, x, {.w_scale = rows[0], .x_scale = x_scale, .beta = rows[1], .c = c, .bias = rows[2]});
    }
  }

  Tensor stack(const Fill& fill) const {
    return reshaped(filled(kBatch * kBatchRows, kBatchColumns, fill), {kBatch, kBatchRows, kBatchColumns});
  }
};

TEST_P(Batch, EachMatrixHasItsOwnTokensAndTerms) {
  for (const Fill& fill : {two_of_four(), random_integers(0.6, 1)}) {
    expect_right_in_any_order(stack(fill), {kBatch, kBatchRows});
    expect_right_in_any_order(stack(fill), {kBatchRows});
  }
}

TEST_P(Batch, OneMatrixServesEveryLeadingDimension) {
  expect_right_in_any_order(filled(kBatchRows, kBatchColumns, two_of_four()), {kBatchRows});
}

TEST_P(Batch, EachMatrixOfYMayBeTransposedOrApart) {
  const Weight weight(stack(two_of_four()));
  for (const std::int64_t tokens : {kBatchTokens, 7L, 136L}) {
    const Tensor x = integers({kBatch, tokens, kBatchColumns}, 1, DType::f16);
    const Tensor room = empty(DType::f16, {kBatch * (tokens * kBatchRows + 3)}, device);
    for (const Shape& strides :
         {Shape{tokens * kBatchRows, 1, tokens}, Shape{tokens * kBatchRows + 3, kBatchRows, 1}}) {
      const Tensor y = reshaped(room, {kBatch, tokens, kBatchRows}, strides);
      EXPECT_TRUE(Products(x, y, {}, true).joined());
      matmul(weight, x, y);
      EXPECT_EQ(values_of(y), product(weight, x, {}, DType::f16));
      matmul(weight, x, y, {.beta = -1, .c = y});
      EXPECT_THAT(values_of(y), ::testing::Each(0));
    }
  }
}

TEST_P(Batch, TakesMatricesInAnyFormAndASharedX) {
  const Tensor first = tensor_of(DType::f16, 2, 4, groups_of({1, 0, 0, 2}));
  const std::vector<Matrix> matrices = {first,
                                        to_form(tensor_of(DType::f16, 2, 4, groups_of({0, 5, 0, 0})), FormKind::csr)};
  const Weight weight = Weight(matrices, {.device = device}).clone();
  EXPECT_EQ(weight.batch(), 2);
  EXPECT_EQ(weight.nonzeros(), 6);
  EXPECT_EQ(product(weight, reshaped(ones(1, 4), {2, 4}, {0, 1})), (std::vector<float>{3, 3, 5, 5}));
  EXPECT_EQ(Weight(first).batch(), std::nullopt);
}

TEST_P(Batch, OneMatrixWithoutThePatternDecidesForAll) {
  const Tensor w =
      stack([](auto row, auto column) { return row == kBatchRows + 4 ? 1 : groups_of({1, 0, 1, 0})(row, column); });
  const Weight weight(w);
  EXPECT_EQ(weight.layout(), Layout::bitmap);
  EXPECT_EQ(weight.unpack().shape, w.shape);
  EXPECT_EQ(values_of(weight.unpack()), values_of(w));
  EXPECT_THAT([&] { Weight(w, {.layout = Layout::two_of_four}); }, is_refused_with("W[1] is not 2:4: row 4"));
}

TEST_P(Batch, MatricesMayStartInsideAByte) {
  for (const DType dtype : {DType::e2m1, DType::e3m2}) {
    const Tensor w = reshaped(filled(12, 3, two_of_four(random_integers(1, 1, 4)), dtype), {4, 3, 3});
    const Weight weight(w);
    EXPECT_EQ(weight.device(), device);
    EXPECT_EQ(values_of(weight.unpack()), values_of(w));
  }
}

TEST_P(Batch, RefusesWhatDoesNotFit) {
  const Weight weight(stack(two_of_four()));
  const Tensor x = integers({kBatch, kBatchTokens, kBatchColumns}, 1, DType::f16);
  EXPECT_THAT([&] { product(weight, ones(2, kBatchColumns)); }, is_refused_with("X is 2x72", "batch of 3"));
  EXPECT_THAT([&] { product(weight, reshaped(x, {kBatchColumns})); }, is_refused_with("X is 72", "batch of 3"));
  EXPECT_THAT([&] { product(weight, x, {.bias = ones(2, kBatchRows)}); }, is_refused_with("bias is 2x37", "or 3x37"));
  EXPECT_THAT(
      [&] { Plan(weight, {.tokens = 5}).run(x, empty(DType::f16, {kBatch, kBatchTokens, kBatchRows}, device)); },
      is_refused_with("6 tokens", "at most 5"));
  EXPECT_THAT([&] { Weight(reshaped(x, {1, 1, 2, 2})); }, is_refused_with("1x1x2x2", "has 4"));
  EXPECT_THAT([&] { Weight(reshaped(x, {0, 2, 2})); }, is_refused_with("no matrix"));
  EXPECT_THAT([&] { Weight(reshaped(x, {1 << 30, 0, 2})); }, is_refused_with("at most 1048576 matrices"));
  const std::vector<Matrix> unlike = {ones(2, 4), ones(2, 4, DType::bf16)};
  EXPECT_THAT([&] { Weight(unlike, {}); }, is_refused_with("W[1] is 2x4 bf16", "2x4 f16"));
}

INSTANTIATE_TEST_SUITE_P(On, Batch, OnDevice::both(), OnDevice::label);

TEST(Products, AreAsFewAsTheStridesAllow) {
  const Tensor x = zeros(DType::f16, {4, 1, 5, 2, 8});
  const Tensor y = zeros(DType::f16, {4, 1, 5, 2, 3});
  EXPECT_EQ(Products(x, y, {}).parts(), 1);
  EXPECT_EQ(Products(x, y, {}).at(0, 0).tokens, 40);
  EXPECT_EQ(Products(x, y, {}, true).at(3, 0).tokens, 10);
  const Products apart(reshaped(x, x.shape, {16, 7, 64, 8, 1}), y, {});
  EXPECT_EQ(apart.parts(), 8);
  EXPECT_EQ(apart.at(0, 7).tokens, 5);
}

}  // namespace
}  // namespace sievemm::testing
