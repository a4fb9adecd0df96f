#include "sievemm/pattern.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "sievemm/prune.hpp"
#include "sparsity/examples.hpp"
#include "support/expect.hpp"

namespace sievemm::testing {
namespace {

constexpr std::array kNarrowTypes = {DType::e2m1,     DType::e2m3,     DType::e3m2, DType::e4m3, DType::e5m2,
                                     DType::e4m3fnuz, DType::e5m2fnuz, DType::s8,   DType::u8,   DType::f16,
                                     DType::bf16,     DType::s16,      DType::u16};

/// Every bit pattern, repeated up to `count` and shuffled.
std::vector<std::uint64_t> shuffled_bits(DType dtype, std::int64_t count) {
  std::vector<std::uint64_t> bits(count);
  for (std::int64_t i = 0; i < count; ++i) bits[i] = i % (1 << bit_width(dtype));
  std::shuffle(bits.begin(), bits.end(), std::mt19937(count));
  return bits;
}

std::vector<std::uint64_t> bits_of(const TensorView& tensor) {
  std::vector<std::uint64_t> bits(tensor.size());
  for (std::int64_t i = 0; i < std::ssize(bits); ++i) bits[i] = load_bits(tensor.data, bit_width(tensor.dtype), i);
  return bits;
}

/// The 90 ways to keep two of each row and each column, as bits in row order.
std::vector<unsigned> tile_choices() {
  std::vector<unsigned> choices;
  for (unsigned kept = 0; kept < 1U << 16; ++kept) {
    const auto has_two = [kept](int i) {
      return std::popcount(kept & 0xfU << 4 * i) == 2 && std::popcount(kept & 0x1111U << i) == 2;
    };
    if (std::ranges::all_of(std::array{0, 1, 2, 3}, has_two)) choices.push_back(kept);
  }
  return choices;
}

TEST(Pattern, CheckTellsEveryBitPatternFromZero) {
  for (const DType dtype : kNarrowTypes) {
    std::vector<std::uint64_t> bits;
    std::int64_t nonzeros = 0;
    for (std::uint64_t value = 0; value < 1U << bit_width(dtype); ++value) {
      bits.insert(bits.end(), {1, value, 0, 1});
      nonzeros += decode(dtype, value) != 0 ? 1 : 0;
    }
    for (const Matrix& matrix : in_each_form(with_bits(dtype, {8, std::ssize(bits) / 8}, bits))) {
      EXPECT_EQ(check(matrix).violations, nonzeros) << name(dtype);
      EXPECT_EQ(check(matrix, Pattern::one_of_two).violations, nonzeros) << name(dtype);
    }
  }
}

TEST(Pattern, CheckListsTheFirstViolationsInEachForm) {
  // Row r ends with the four bits of r, then with a short group that is full in odd rows.
  constexpr int kColumns = 135;
  std::vector<double> values(std::size_t{16} * kColumns);
  for (int row = 0; row < 16; ++row) {
    for (int i = 0; i < 7; ++i) values[row * kColumns + 128 + i] = row >> (i < 4 ? i : 0) & 1;
  }
  for (const Matrix& matrix : in_each_form(with_values(DType::e2m3, {16, kColumns}, values))) {
    const PatternCheck result = check(matrix);
    EXPECT_EQ(to_string(result), "is not 2:4: row 1, columns 132-134 hold 3 nonzeros (13 of 544 groups).");
    Shape places;
    for (const Violation& group : result.first) places.push_back(group.row * 1000 + group.column);
    EXPECT_EQ(places, (Shape{1132, 3132, 5132, 7128, 7132, 9132, 11128, 11132, 13128, 13132}));
  }
}

TEST(Pattern, StripOrdersEveryBitPatternByMagnitude) {
  constexpr std::int64_t kRows = 259;
  constexpr std::int64_t kColumns = 263;  // so that rows of narrow types start inside a byte
  for (const DType dtype : kNarrowTypes) {
    const std::vector<std::uint64_t> bits = shuffled_bits(dtype, kRows * kColumns);
    const auto rank = [&](std::int64_t index) {
      const double value = decode(dtype, bits[index]);
      return std::pair(std::isnan(value), std::isnan(value) ? 0 : std::abs(value));
    };
    for (const Pattern pattern : {Pattern::two_of_four, Pattern::one_of_two}) {
      std::vector<std::uint64_t> expected = bits;
      for (std::int64_t first = 0; first < kRows * kColumns;) {
        Shape group(std::min<std::int64_t>(group_size(pattern), kColumns - first % kColumns));
        std::iota(group.begin(), group.end(), first);
        std::ranges::stable_sort(group, std::greater(), rank);
        for (std::size_t i = group_size(pattern) / 2; i < group.size(); ++i) expected[group[i]] = 0;
        first += std::ssize(group);
      }
      EXPECT_EQ(bits_of(prune(with_bits(dtype, {kRows, kColumns}, bits), pattern)), expected) << name(dtype);
    }
  }
}

TEST(Pattern, TileFindsEachOfTheNinetyChoices) {
  ASSERT_EQ(tile_choices().size(), 90);
  for (const DType dtype : {DType::e2m1, DType::f16, DType::f64, DType::s64}) {
    for (const unsigned choice : tile_choices()) {
      std::vector<double> values(16);
      std::vector<double> expected(16);
      for (int i = 0; i < 16; ++i) {
        expected[i] = -3.0 * (choice >> i & 1);
        values[i] = expected[i] != 0 ? expected[i] : 2;
      }
      EXPECT_EQ(values_of(prune(with_values(dtype, {4, 4}, values), Pattern::two_of_four, PruneMethod::tile)),
                expected);
    }
  }
}

TEST(Pattern, TileKeepsTheSameWeightsInEveryTypeThatHoldsThem) {
  for (const DType dtype : kNarrowTypes) {
    const Matrix matrix = with_bits(dtype, {259, 263}, shuffled_bits(dtype, std::int64_t{259} * 263));
    for (const Pattern pattern : {Pattern::two_of_four, Pattern::one_of_two}) {
      const Tensor pruned = convert(prune(matrix, pattern, PruneMethod::tile), DType::f64);
      EXPECT_EQ(bits_of(pruned), bits_of(prune(with_dtype(matrix, DType::f64), pattern, PruneMethod::tile)))
          << name(dtype);
      EXPECT_TRUE(check(pruned, pattern).ok() && check(transposed(pruned), pattern).ok()) << name(dtype);
    }
  }
}

TEST(Pattern, TakesEachFormAndEmptyMatrices) {
  for (const Matrix& matrix : in_each_form(with_values(DType::e3m2, {1, 5}, {2, -3, 0, 2, 1}))) {
    EXPECT_THAT(values_of(prune(matrix, Pattern::two_of_four)), ::testing::ElementsAre(2, -3, 0, 0, 1));
  }
  for (const Shape& shape : {Shape{0, 4}, Shape{std::int64_t{1} << 50, 0}}) {
    EXPECT_EQ(prune(zeros(DType::f16, shape), Pattern::two_of_four).shape, shape);
    EXPECT_TRUE(check(zeros(DType::f16, shape)).ok());
  }
  EXPECT_THAT([] { prune(zeros(DType::e8m0, {2, 2}), Pattern::one_of_two); }, is_refused_with("e8m0"));
  EXPECT_THAT([] { check(zeros(DType::c64, {2, 2})); }, is_refused_with("c64"));
}

}  // namespace
}  // namespace sievemm::testing
