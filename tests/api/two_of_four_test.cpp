// The 2:4 layout, and inputs that broke other libraries' packers.
#include "api/on_device.hpp"

namespace sievemm::testing {
namespace {

using ::testing::Each;
using TwoOfFour = OnDevice;

TEST_P(TwoOfFour, NegativeZerosAreZerosInEveryTypeThatHasThem) {
  std::vector<float> values(64 * 128);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::array{-0.0F, -0.0F, 1.0F, 2.0F}[i % 4];
  for (const DType dtype : {DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::e2m1, DType::e2m3, DType::e3m2}) {
    const Weight weight(holding(values, {64, 128}, dtype));
    EXPECT_EQ(weight.layout(), Layout::two_of_four) << name(dtype);
    EXPECT_EQ(weight.nonzeros(), 64 * 64) << name(dtype);
    EXPECT_THAT(product(weight, ones(8, 128, operand_type(dtype))), Each(96)) << name(dtype);
  }
  for (std::size_t i = 0; i < values.size(); i += 4) std::swap(values[i + 1], values[i + 2]);
  EXPECT_THAT(product(Weight(holding(values, {64, 128}), {.precision = Precision::tf32}), ones(8, 128, DType::f32)),
              Each(96));
}

TEST_P(TwoOfFour, TheByte0x80IsAWeightInS8) {
  const Weight weight(filled(3, 8, groups_of({-128, 0, 0, 1}), DType::s8));
  EXPECT_EQ(weight.nonzeros(), 12);
  EXPECT_THAT(product(weight, ones(8, 8, DType::s8)), Each(-254));
  EXPECT_THAT([&] { Weight(filled(3, 8, groups_of({-128, 1, 0, 1}), DType::s8), {.layout = Layout::two_of_four}); },
              is_refused_with("row 0, columns 0-3"));
}

TEST_P(TwoOfFour, MaskedNegativeWeightsAreZeros) {
  std::vector<float> values(64 * 96);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = std::array{-3.F, -4.F, 1.F, 1.F}[i % 4] * (i % 4 < 2 ? 0.F : 1.F);
  const Weight weight(holding(values, {64, 96}, DType::f16), {.layout = Layout::two_of_four});
  const Tensor bias = reshaped(filled(1, 64, [](auto, auto row) { return static_cast<int>(row); }), {64});
  const std::vector<float> y = product(weight, ones(8, 96), {.bias = bias}, DType::f16);
  for (std::size_t i = 0; i < y.size(); ++i) ASSERT_EQ(y[i], 48 + i % 64) << i;
}

TEST_P(TwoOfFour, OneViolatingGroupIsNamedOrTakesTheBitmap) {
  const Fill fill = [](auto row, auto column) {
    return row == 63 && column >= 60 ? groups_of({1, 2, 3, 0})(row, column) : groups_of({0, 0, 1, 1})(row, column);
  };
  for (const DType dtype : {DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::s8, DType::e2m1}) {
    EXPECT_THAT([&] { Weight(filled(64, 64, fill, dtype), {.layout = Layout::two_of_four}); },
                is_refused_with("row 63, columns 60-63 hold 3 nonzeros", "Prune it to 2:4, or"));
  }
  const Weight weight(filled(64, 64, fill));
  EXPECT_EQ(weight.layout(), Layout::bitmap);
  EXPECT_EQ(product(weight, ones(8, 64)).back(), 36);
}

TEST_P(TwoOfFour, Tf32WantsOneOfEachTwo) {
  const Tensor w = filled(16, 32, groups_of({1, 1, 0, 0}), DType::f32);
  EXPECT_TRUE(check(w).ok());
  EXPECT_THAT([&] { Weight(w, {.layout = Layout::two_of_four, .precision = Precision::tf32}); },
              is_refused_with("is not 1:2", "row 0, columns 0-1", "one nonzero in each pair"));
}

TEST_P(TwoOfFour, UnpacksGroupsOfNoneOneAndTwoOnEitherDevice) {
  for (const auto [dtype, precision] : kSparseTypes) {
    const Tensor w = tensor_of(dtype, 131, 517, structured(precision, random_integers(0.6, 1)));
    for (const Device source : {cpu(), device}) {
      for (const Device target : {cpu(), device}) {
        const Weight weight(copy_to(w, source), {.device = target, .precision = precision});
        const Tensor dense = weight.clone().unpack();
        EXPECT_EQ(weight.layout(), Layout::two_of_four);
        EXPECT_EQ(std::tie(dense.dtype, dense.shape, dense.device), std::tie(dtype, w.shape, target));
        EXPECT_EQ(values_of(dense), values_of(w)) << name(dtype);
        EXPECT_EQ(values_of(Weight(dense, {.device = source, .precision = precision}).unpack()), values_of(w));
      }
    }
  }
}

TEST_P(TwoOfFour, EachStoredFormPacksIntoEachLayout) {
  const Tensor w = tensor_of(DType::f16, 70, 263, two_of_four());
  for (const FormKind form : {FormKind::dense, FormKind::bitmask, FormKind::csr}) {
    for (const Layout layout : {Layout::bitmap, Layout::two_of_four}) {
      const Weight weight(to_form(w, form), {.device = device, .layout = layout});
      EXPECT_EQ(weight.layout(), layout);
      EXPECT_EQ(values_of(weight.unpack()), values_of(w)) << name(form) << " " << name(layout);
    }
  }
}

TEST_P(TwoOfFour, ALayerHoldsNineEighthsOfAByteForEachWeight) {
  constexpr std::int64_t kBytes = 9 << 17;
  const Weight weight(filled(1024, 1024, two_of_four(random_integers(1, 1))), {.layout = Layout::two_of_four});
  EXPECT_GE(weight.bytes(), kBytes);
  // The CPU adds the start of each panel.
  EXPECT_LE(weight.bytes(), kBytes + (device.is_cuda() ? 0 : 512));
}

TEST_P(TwoOfFour, IsExactFromSizeZeroUp) {
  for (const auto [dtype, precision] : kSparseTypes) {
    for (const int m : {0, 1, 67}) {
      for (const int k : {0, 1, 3, 259}) {
        for (const int n : {0, 1, 7}) {
          expect_exact({.m = m,
                        .k = k,
                        .n = n,
                        .w = structured(precision),
                        .dtype = dtype,
                        .precision = precision,
                        .bias = DType::f32},
                       Layout::two_of_four);
        }
      }
    }
  }
}

TEST_P(TwoOfFour, MultipliesFromTheLeftAndFromTheRight) {
  // D = S * B, with S sparse along its rows.
  const Tensor s = holding({1, 0, 2, 0, 0, 3, 0, 4}, {2, 4}, DType::f16);
  const Tensor b = holding({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, {4, 3}, DType::f16);
  const Tensor d = empty(DType::f16, {2, 3}, device);
  matmul(Weight(s), b.transposed(), d.transposed());
  EXPECT_EQ(values_of(d), (std::vector<float>{15, 18, 21, 52, 59, 66}));

  // E = A * T, with T sparse along its columns.
  const Tensor a = reshaped(b, {3, 4});
  const Tensor t = holding({1, 0, 0, 3, 2, 0, 0, 4}, {4, 2}, DType::f16);
  const Tensor e = empty(DType::f16, {3, 2}, device);
  matmul(Weight(t.transposed(), {.layout = Layout::two_of_four}), a, e);
  EXPECT_EQ(values_of(e), (std::vector<float>{7, 22, 19, 50, 31, 78}));
}

INSTANTIATE_TEST_SUITE_P(On, TwoOfFour, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
