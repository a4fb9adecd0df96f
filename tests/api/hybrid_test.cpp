#include <limits>

#include "api/on_device.hpp"

namespace sievemm::testing {
namespace {

class Hybrid : public OnDevice {
 protected:
  static constexpr std::int64_t kRows = 80;
  static constexpr std::int64_t kColumns = 256;
  static constexpr float kInf = std::numeric_limits<float>::infinity();

  /// Y on the sm90 kernel, and on the sm80 one.
  std::vector<std::vector<float>> products(const std::vector<float>& w, const std::vector<float>& x) const {
    const auto tokens = std::ssize(x) / kColumns;
    const Weight weight(holding(w, {kRows, kColumns}, DType::f16), {.layout = Layout::hybrid});
    std::vector<std::vector<float>> all;
    for (const std::optional<TileShape> warp : {std::optional<TileShape>(), std::optional(TileShape{16, 8, 256})}) {
      const Tensor y = empty(DType::f32, {tokens, kRows}, device);
      Plan(weight, {.tokens = tokens, .warp = warp}).run(holding(x, {tokens, kColumns}, DType::f16), y);
      all.push_back(values_of(y));
    }
    return all;
  }
};

TEST_P(Hybrid, IsExactAtEveryDensity) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const double density : {0.0, 0.1, 0.3, 1.0}) {
      for (const int n : {5, 70}) {
        expect_exact({.m = 131, .k = 517, .n = n, .w = random_integers(density, 1), .dtype = dtype}, Layout::hybrid);
      }
    }
  }
}

TEST_P(Hybrid, ABatchFromTheHostSurvivesCloningAndUnpacking) {
  const Tensor rows = tensor_of(DType::f16, 2 * 70, 300, random_integers(0.3, 1));
  const Weight weight = Weight(reshaped(rows, {2, 70, 300}), {.device = device, .layout = Layout::hybrid}).clone();
  EXPECT_EQ(weight.layout(), Layout::hybrid);
  EXPECT_EQ(values_of(weight.unpack()), values_of(rows));
}

/// Each column is a stray in some rows and kept in others. A row that met another's stray with a zero would give NaN.
TEST_P(Hybrid, AnInfInXThatMeetsNonzerosStaysInf) {
  std::vector<float> w(kRows * kColumns);
  for (std::int64_t row = 0; row < kRows; ++row) {
    for (int column = 0; column < 16; ++column) w[row * kColumns + column] = column % 8 < 1 + row % 8 ? 1 : 0;
  }
  std::vector<float> x(2 * kColumns, 1);
  x[0] = x[kColumns + 8] = kInf;
  for (const std::vector<float>& y : products(w, x)) EXPECT_THAT(y, ::testing::Each(kInf));
}

TEST_P(Hybrid, AnInfAmongTheStraysReachesOnlyItsOwnRow) {
  std::vector<float> w(kRows * kColumns, 1);
  std::vector<float> expected(kRows, kColumns);
  for (int row = 3; row < kRows; row += 7) w[row * kColumns + row] = expected[row] = kInf;
  for (const std::vector<float>& y : products(w, std::vector<float>(kColumns, 1))) EXPECT_EQ(y, expected);
}

INSTANTIATE_TEST_SUITE_P(On, Hybrid, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
