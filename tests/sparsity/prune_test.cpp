#include "sievemm/prune.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "sparsity/examples.hpp"
#include "support/expect.hpp"

namespace sievemm::testing {
namespace {

/// The definition, by sorting.
std::vector<std::uint64_t> keep_largest(DType dtype, const std::vector<std::uint64_t>& bits, std::int64_t keep) {
  const auto rank = [&](std::size_t index) {
    const double value = decode(dtype, bits[index]);
    return std::pair(std::isnan(value), std::isnan(value) ? 0 : std::abs(value));
  };
  std::vector<std::size_t> order(bits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), rank);
  std::vector<std::uint64_t> result(bits.size());
  for (std::int64_t i = 0; i < keep; ++i) result[order[i]] = bits[order[i]];
  return result;
}

TEST(Prune, OrdersEveryBitPatternByMagnitude) {
  for (const DType dtype : {DType::e2m1, DType::e2m3, DType::e3m2, DType::e4m3, DType::e5m2, DType::e4m3fnuz,
                            DType::e5m2fnuz, DType::s8, DType::u8, DType::f16, DType::bf16, DType::s16}) {
    const int width = bit_width(dtype);
    std::vector<std::uint64_t> bits(std::size_t{1} << width);
    std::iota(bits.begin(), bits.end(), 0);
    std::shuffle(bits.begin(), bits.end(), std::mt19937(width));
    const std::int64_t count = std::ssize(bits);
    for (const std::int64_t keep : {std::int64_t{1}, count / 30, count / 2 + 1, count - 1}) {
      const double sparsity = static_cast<double>(count - keep) / static_cast<double>(count);
      const Tensor pruned = prune(with_bits(dtype, {2, count / 2}, bits), {.sparsity = sparsity});
      std::vector<std::uint64_t> result(count);
      for (std::int64_t i = 0; i < count; ++i) result[i] = load_bits(pruned.data, width, i);
      EXPECT_EQ(result, keep_largest(dtype, bits, keep)) << name(dtype) << ", keeping " << keep;
    }
  }
}

TEST(Prune, TakesEachFormAndScope) {
  using ::testing::ElementsAre;
  for (const Matrix& matrix : in_each_form(with_values(DType::f32, {2, 3}, {1, -2, 2, 0, -9, 3}))) {
    EXPECT_THAT(values_of(prune(matrix, {.sparsity = 0.5})), ElementsAre(0, -2, 0, 0, -9, 3));
    EXPECT_THAT(values_of(prune(matrix, {.sparsity = 0.5, .per = PruneScope::row})), ElementsAre(0, -2, 2, 0, -9, 3));
  }
  EXPECT_EQ(prune(zeros(DType::f16, {0, 4}), {.sparsity = 0.5, .per = PruneScope::row}).shape, (Shape{0, 4}));
}

TEST(Prune, CountsAsTheDecimalSparsityDoes) {
  for (const std::int64_t count : Shape{0, 1, 7, 100, 1000, 12'345, 234'881'024, 10'000'000'000}) {
    for (int thousandths = 0; thousandths <= 1000; ++thousandths) {
      ASSERT_EQ(pruned_count(thousandths / 1000.0, count), thousandths * count / 1000) << thousandths;
    }
  }
  EXPECT_EQ(pruned_count(1.0 / 3, 3), 1);
}

TEST(Prune, RefusesWhatHasNoMeaning) {
  EXPECT_THAT([] { prune(zeros(DType::f16, {2, 2}), {.sparsity = 70}); }, is_refused_with("70", "0 to 1"));
  EXPECT_THAT([] { prune(zeros(DType::c64, {2, 2}), {.sparsity = 0.5}); }, is_refused_with("c64"));
}

}  // namespace
}  // namespace sievemm::testing
