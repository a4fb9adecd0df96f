#include "cpu/bitmap/weight.hpp"

#include <gmock/gmock.h>

#include <cstdint>
#include <limits>
#include <vector>

#include "cpu/floats.hpp"
#include "support/expect.hpp"

namespace sievemm::cpu_backend {
namespace {

using ::testing::ElementsAre;
using testing::is_refused_with;

template <class T>
ConstTensor borrow(const std::vector<T>& elements, DType dtype) {
  return ConstTensor(TensorView(elements.data(), dtype, {std::ssize(elements)}));
}

/// Y for tokens that all equal `x`.
template <class T>
std::vector<float> times(const PackedWeight& w, std::int64_t rows, const std::vector<T>& x, std::int64_t tokens = 1) {
  std::vector<float> y(tokens * rows, std::numeric_limits<float>::quiet_NaN());
  const DType dtype = std::is_same_v<T, BF16> ? DType::bf16 : DType::f32;
  w.plan({.tokens = tokens})
      ->run({.tokens = tokens, .x = {x.data(), 0, 1}, .x_dtype = dtype, .y = {y.data(), rows, 1}}, {}, nullptr);
  return y;
}

TEST(CpuBitmap, PacksEveryStoredFormAndDropsStoredZeros) {
  const std::vector<float> dense = {0, 2, -0.0F, 3, 0, 4};
  const std::vector<float> values = {2, -0.0F, 3, 4};
  const std::vector<std::int64_t> offsets = {0, 2};
  const std::vector<std::uint32_t> columns = {1, 2, 0, 2};
  const std::vector<std::uint8_t> bitmask = {0b110, 0b101};
  const ConstTensor mask_rows(TensorView(bitmask.data(), DType::u8, {2, 1}));
  for (const Matrix& matrix :
       {Matrix(TensorView(dense.data(), DType::f32, {2, 3})),
        Matrix(2, 3, BitmaskForm{mask_rows, borrow(offsets, DType::s64), borrow(values, DType::f32)}),
        Matrix(2, 3, CsrForm{borrow(offsets, DType::s64), borrow(columns, DType::u32), borrow(values, DType::f32)})}) {
    const auto w = pack_bitmap(matrix);
    EXPECT_EQ(w->nonzeros(), 3);
    EXPECT_THAT(times(*w, 2, std::vector<float>{1, 10, 100}), ElementsAre(20, 403));
  }
}

TEST(CpuBitmap, KeepsNanAndSubnormalsButNotNegativeZero) {
  const std::vector<std::uint16_t> bits = {0x0000, 0x8000, 0x0001, 0x8001, 0x7fff};
  for (const DType dtype : {DType::f16, DType::bf16}) {
    EXPECT_EQ(pack_bitmap(TensorView(bits.data(), dtype, {1, 5}))->nonzeros(), 3);
  }
}

TEST(CpuBitmap, HoldsABitAWeightAndTheNonzeros) {
  const Tensor dense = zeros(DType::f16, {320, 1000});
  for (std::int64_t i = 0; i < dense.size(); ++i) dense.as<F16>()[i] = narrow<F16>(i % 10 < 3 ? 1 : 0);
  const std::int64_t payload = dense.size() / 8 + dense.size() * 3 / 10 * 2;
  EXPECT_THAT(pack_bitmap(dense)->bytes(), ::testing::AllOf(::testing::Ge(payload), ::testing::Le(payload + 256)));
}

TEST(CpuBitmap, FindsEveryViolatingGroupWhereverItLies) {
  constexpr std::int64_t kColumns = 32 * 4098 + 3;  // several patches, and a short last group
  const Tensor dense = zeros(DType::s8, {2, kColumns});
  for (const std::int64_t first : {std::int64_t{0}, std::int64_t{4096}, kColumns - 3}) {
    std::int8_t* group = dense.as<std::int8_t>() + kColumns + first;
    const std::int64_t width = std::min<std::int64_t>(4, kColumns - first);
    for (unsigned bits = 1U << width; bits-- > 0;) {
      for (int i = 0; i < width; ++i) group[i] = static_cast<std::int8_t>(bits >> i & 1);
      EXPECT_EQ(pack_two_of_four(dense, Pattern::two_of_four) != nullptr, std::popcount(bits) <= 2) << bits;
      EXPECT_EQ(pack_two_of_four(dense, Pattern::one_of_two) != nullptr, bits % 4 != 3 && bits / 4 != 3) << bits;
    }
  }
}

TEST(CpuBitmap, PacksEmptyMatrices) {
  for (const Shape& shape : {Shape{0, 0}, Shape{0, std::int64_t{1} << 40}, Shape{7, 0}}) {
    EXPECT_EQ(pack_bitmap(zeros(DType::f16, shape))->clone()->nonzeros(), 0);
  }
}

TEST(CpuBitmap, ACloneOutlivesItsSource) {
  const std::vector<float> dense = {1, 0, 2, 3};
  const auto copy = pack_bitmap(TensorView(dense.data(), DType::f32, {2, 2}))->clone();
  EXPECT_THAT(times(*copy, 2, std::vector<float>{1, 10}), ElementsAre(1, 32));
}

TEST(CpuBitmap, RefusesOtherTypes) {
  EXPECT_THAT([] { pack_bitmap(zeros(DType::f64, {2, 2})); }, is_refused_with("f64", "f16, bf16, f32"));
}

TEST(CpuBitmap, RefusesABitmapThatWouldNotFitMemory) {
  constexpr std::int64_t kSize = 1'000'000;
  const Matrix huge(kSize, kSize, CsrForm{zeros(DType::s64, {kSize}), zeros(DType::u32, {0}), zeros(DType::f32, {0})});
  EXPECT_THAT([&] { pack_bitmap(huge); }, is_refused_with("1000000x1000000", "116.4 GiB"));
}

TEST(SlowCpuBitmap, HoldsMoreThan2To31Nonzeros) {
  // Overlapping rows, so that only the packed matrix takes memory: W[i][j] = line[i + j].
  constexpr std::int64_t kRows = (1 << 15) + 33;
  constexpr std::int64_t kColumns = 1 << 16;
  std::vector<BF16> line(kRows + kColumns);
  std::vector<float> sums_before(line.size() + 1);
  for (std::size_t i = 0; i < line.size(); ++i) {
    line[i] = narrow<BF16>(static_cast<float>(1 + i * i % 11));
    sums_before[i + 1] = sums_before[i] + widen(line[i]);
  }
  const auto w = pack_bitmap(TensorView(line.data(), DType::bf16, {kRows, kColumns}, {1, 1}));
  EXPECT_EQ(w->nonzeros(), kRows * kColumns);
  for (const int tokens : {1, 13}) {
    const std::vector<float> y = times(*w, kRows, std::vector(kColumns, narrow<BF16>(1)), tokens);
    for (std::int64_t i = 0; i < std::ssize(y); ++i) {
      ASSERT_EQ(y[i], sums_before[i % kRows + kColumns] - sums_before[i % kRows]) << i;
    }
  }
}

TEST(CpuBitmap, ReachesOperandsPast2To31Elements) {
  constexpr std::int64_t kStride = (std::int64_t{1} << 31) + 1;
  // Only the pages that are touched take memory.
  const Tensor both = zeros(DType::bf16, {kStride + 2});
  BF16* x = both.as<BF16>();
  BF16* y = x + 1;
  x[0] = narrow<BF16>(2);
  x[kStride] = narrow<BF16>(5);
  const BF16 three = narrow<BF16>(3);
  const auto w = pack_bitmap(TensorView(&three, DType::bf16, {1, 1}));
  w->plan({.tokens = 2})
      ->run({.tokens = 2, .x = {x, kStride, 1}, .x_dtype = DType::bf16, .y = {y, kStride, 1}, .y_dtype = DType::bf16},
            {}, nullptr);
  EXPECT_EQ(widen(y[0]), 6);
  EXPECT_EQ(widen(y[kStride]), 15);
}

}  // namespace
}  // namespace sievemm::cpu_backend
