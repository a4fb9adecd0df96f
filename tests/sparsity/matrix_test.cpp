#include "sievemm/matrix.hpp"

#include "sparsity/examples.hpp"
#include "support/expect.hpp"

namespace sievemm::testing {
namespace {

using Bits = std::vector<std::uint64_t>;

Matrix bitmask_2x5(const Bits& mask, const Bits& offsets, std::int64_t values) {
  return {2, 5,
          BitmaskForm{with_bits(DType::u8, {std::ssize(mask), 1}, mask),
                      with_bits(DType::s64, {std::ssize(offsets)}, offsets), zeros(DType::f16, {values})}};
}

Matrix csr_2x5(const Bits& offsets, const Bits& columns, std::int64_t values) {
  return {2, 5,
          CsrForm{with_bits(DType::s64, {std::ssize(offsets)}, offsets),
                  with_bits(DType::u32, {std::ssize(columns)}, columns), zeros(DType::f16, {values})}};
}

TEST(Matrix, ReadsAnySpanOfARowInEachForm) {
  constexpr std::int64_t kColumns = 75;
  std::vector<double> values(2 * kColumns);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i * i % 7 % 4);
  for (const DType dtype : {DType::e2m1, DType::e3m2, DType::f16, DType::f64}) {
    for (const Matrix& matrix : in_each_form(with_values(dtype, {2, kColumns}, values))) {
      for (std::int64_t first = 0; first < kColumns; ++first) {
        const Tensor span = zeros(dtype, {1, std::min<std::int64_t>(11, kColumns - first)});
        matrix.read_row(1, first, span.size(), span.data);
        EXPECT_THAT(values_of(span), ::testing::ElementsAreArray(&values[kColumns + first], span.size()));
      }
    }
  }
}

TEST(Matrix, RefusesASpanOutsideIt) {
  const Matrix matrix = zeros(DType::f16, {2, 5});
  EXPECT_THAT([&] { matrix.read_row(2, 0, 1, nullptr); }, is_refused_with("Row 2", "2x5"));
  EXPECT_THAT([&] { matrix.read_row(0, 3, 3, nullptr); }, is_refused_with("3 columns from 3"));
}

TEST(Matrix, HasTwoDimensions) {
  EXPECT_THAT([] { return Matrix(zeros(DType::f16, {2, 3, 4})); }, is_refused_with("2x3x4"));
}

TEST(Matrix, ChecksABitmaskAgainstItsOffsetsAndValues) {
  EXPECT_EQ(bitmask_2x5({0b101, 0b10000}, {0, 2}, 3).columns(), 5);
  EXPECT_THAT([] { bitmask_2x5({}, {0, 2}, 3); }, is_refused_with("bitmask", "2x1", "0x1"));
  EXPECT_THAT([] { bitmask_2x5({0b101}, {0, 2}, 3); }, is_refused_with("bitmask", "2x1", "1x1"));
  EXPECT_THAT([] { bitmask_2x5({0b101, 0b10000}, {0, 1}, 3); }, is_refused_with("Row 1", "offset 1"));
  EXPECT_THAT([] { bitmask_2x5({0b101, 0b100000}, {0, 2}, 3); }, is_refused_with("Row 1", "past its 5 columns"));
  EXPECT_THAT([] { bitmask_2x5({0b101, 0b10000}, {0, 2}, 2); }, is_refused_with("values", "f16 3"));
}

TEST(Matrix, ChecksCsrOffsetsAndColumns) {
  EXPECT_EQ(csr_2x5({0, 2}, {0, 2, 4}, 3).rows(), 2);
  EXPECT_THAT([] { csr_2x5({1, 2}, {0, 2, 4}, 3); }, is_refused_with("start at 0"));
  EXPECT_THAT([] { csr_2x5({0, 4}, {0, 2, 4}, 3); }, is_refused_with("Row 0", "to 4"));
  EXPECT_THAT([] { csr_2x5({0, ~0ULL}, {0, 2, 4}, 3); }, is_refused_with("Row 0", "to -1"));
  EXPECT_THAT([] { csr_2x5({0, 2}, {0, 2, 5}, 3); }, is_refused_with("column 5"));
  EXPECT_THAT([] { csr_2x5({0, 2}, {2, 2, 4}, 3); }, is_refused_with("column 2 after 2"));
  EXPECT_THAT([] { csr_2x5({0, 2}, {0, 2, 4}, 4); }, is_refused_with("column indices"));
}

}  // namespace
}  // namespace sievemm::testing
