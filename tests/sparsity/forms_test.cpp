#include "sievemm/forms.hpp"

#include <random>

#include "sievemm/statistics.hpp"
#include "sparsity/examples.hpp"
#include "support/expect.hpp"

namespace sievemm::testing {
namespace {

using ::testing::ElementsAre;

TEST(Forms, EachConvertsToEveryOther) {
  const Shape shape = {301, 259};  // enough for threads, with rows that end inside a byte
  std::mt19937 random(1);
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = static_cast<double>(random() % 3) - 1;
  for (const DType dtype : {DType::e2m1, DType::e2m3, DType::s8, DType::bf16, DType::f32, DType::f64}) {
    for (const Matrix& source : in_each_form(with_values(dtype, shape, values))) {
      for (const Matrix& result : in_each_form(source)) EXPECT_EQ(values_of(result), values) << name(dtype);
    }
  }
}

TEST(Forms, TransposeAndChangeType) {
  for (const Matrix& matrix : in_each_form(with_values(DType::f32, {2, 3}, {1, 0, 2049, 0, 4, 5}))) {
    EXPECT_EQ(transposed(matrix).rows(), 3);
    EXPECT_THAT(values_of(to_form(transposed(matrix), FormKind::bitmask)), ElementsAre(1, 0, 0, 4, 2049, 5));
    EXPECT_EQ(form_kind(with_dtype(matrix, DType::f16)), form_kind(matrix));
    EXPECT_THAT(values_of(with_dtype(matrix, DType::f16)), ElementsAre(1, 0, 2048, 0, 4, 5));
    EXPECT_THAT([&] { with_dtype(matrix, DType::e4m3); }, is_refused_with("2049 at [0, 2]"));
  }
}

TEST(Forms, TheSmallestChangesWhereTheBytesCross) {
  // Dense takes 2,000,000 bytes. Both others take 8,016 and 2 a value, and 125,000 for the mask or 4 for each column.
  EXPECT_EQ(smallest_form(DType::f16, 1000, 1000, 933'492), FormKind::dense);
  EXPECT_EQ(smallest_form(DType::f16, 1000, 1000, 933'491), FormKind::bitmask);
  EXPECT_EQ(smallest_form(DType::f16, 1000, 1000, 31'250), FormKind::bitmask);
  EXPECT_EQ(smallest_form(DType::f16, 1000, 1000, 31'249), FormKind::csr);
  EXPECT_EQ(smallest_form(DType::f16, 1, std::int64_t{1} << 33, 1), FormKind::bitmask);
  EXPECT_EQ(smallest_form(DType::f16, 0, 1000, 0), FormKind::dense);
}

TEST(Statistics, NegativeZeroIsZeroWhereItExists) {
  const auto nonzeros = [](DType dtype) {
    const std::uint64_t sign = element_format(dtype).sign_bit();
    return statistics(with_bits(dtype, {1, 4}, {sign, sign, 1, 2})).nonzeros;
  };
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64, DType::e4m3, DType::e5m2, DType::e2m1,
                            DType::e2m3, DType::e3m2}) {
    EXPECT_EQ(nonzeros(dtype), 2) << name(dtype);
  }
  for (const DType dtype : {DType::e4m3fnuz, DType::e5m2fnuz, DType::s8}) EXPECT_EQ(nonzeros(dtype), 4) << name(dtype);
}

TEST(Statistics, GroupsOfFourAreAlignedAndEndWithTheRow) {
  const auto expect = [](const std::vector<double>& values, bool is_2_4) {
    for (const Matrix& matrix : in_each_form(with_values(DType::f16, {2, 7}, values))) {
      EXPECT_EQ(statistics(matrix).is_2_4, is_2_4);
      EXPECT_EQ(statistics(matrix).nonzeros, std::ranges::count(values, 1));
    }
  };
  expect({0, 0, 1, 1, 1, 0, 1, /**/ 1, 1, 0, 0, 0, 1, 1}, true);
  expect({0, 0, 1, 1, 1, 0, 1, /**/ 1, 1, 0, 1, 0, 0, 0}, false);
  expect({0, 0, 0, 0, 0, 0, 0, /**/ 0, 0, 0, 0, 1, 1, 1}, false);
}

TEST(Statistics, StoredZerosDoNotCount) {
  const Tensor offsets = zeros(DType::s64, {1});
  const Tensor values = with_values(DType::f32, {3}, {1, -0.0, 2});
  for (const Matrix& matrix : {Matrix(1, 4, BitmaskForm{with_bits(DType::u8, {1, 1}, {0b1101}), offsets, values}),
                               Matrix(1, 4, CsrForm{offsets, with_bits(DType::u32, {3}, {0, 2, 3}), values})}) {
    EXPECT_EQ(statistics(matrix).sparsity(), 0.5);
    EXPECT_TRUE(statistics(matrix).is_2_4);
  }
}

TEST(Statistics, RowsWithoutColumnsTakeNoTime) {
  EXPECT_EQ(statistics(zeros(DType::f16, {std::int64_t{1} << 50, 0})).sparsity(), 0);
}

}  // namespace
}  // namespace sievemm::testing
