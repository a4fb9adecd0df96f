#include "cpu/bitmap/multiply.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <random>
#include <vector>

#include "cpu/fenced_array.hpp"
#include "cpu/gather/multiply.hpp"
#include "cpu/instruction_sets.hpp"

namespace sievemm::cpu_backend {
namespace {

enum class Order : std::uint8_t { row_major, column_major, backwards_with_gaps };

/// A matrix of NaN against a fence. The one with gaps also lies at an odd address.
struct Operand {
  Operand(DType type, std::int64_t row_count, std::int64_t column_count, Order order)
      : dtype(type),
        rows(row_count),
        columns(column_count),
        row_stride(column_count),
        span(rows * columns * (order == Order::backwards_with_gaps ? 3 : 1)),
        array(type, span, order == Order::backwards_with_gaps ? 1 : 0) {
    if (order == Order::column_major) row_stride = 1, column_stride = rows;
    if (order == Order::backwards_with_gaps) row_stride = -3 * columns, column_stride = -2, origin = span - 1;
  }

  std::int64_t place(std::int64_t i) const { return origin + i / columns * row_stride + i % columns * column_stride; }
  void* data() const { return array.data<char>() + origin * bit_width(dtype) / 8; }

  /// Returns the values as stored, in row order.
  std::vector<double> fill(auto next_value) {
    for (std::int64_t i = 0; i < rows * columns; ++i) array.set(place(i), next_value());
    return values();
  }

  std::vector<double> values() const {
    std::vector<double> result(rows * columns);
    for (std::int64_t i = 0; i < rows * columns; ++i) result[i] = array.get(place(i));
    return result;
  }

  std::int64_t written() const {
    std::int64_t count = 0;
    for (std::int64_t i = 0; i < span; ++i) count += std::isnan(array.get(i)) ? 0 : 1;
    return count;
  }

  Matrix matrix() const { return TensorView(data(), dtype, {rows, columns}, {row_stride, column_stride}); }

  DType dtype;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride = 1;
  std::int64_t origin = 0;
  std::int64_t span;
  FencedArray array;
};

Product product_of(const Operand& x, const Operand& y) {
  return {.tokens = y.rows,
          .x = {x.data(), x.row_stride, x.column_stride},
          .x_dtype = x.dtype,
          .y = {y.data(), y.row_stride, y.column_stride},
          .y_dtype = y.dtype};
}

enum class Way : std::uint8_t { by_columns, by_rows, gather };
constexpr std::array kWays = {Way::by_columns, Way::by_rows, Way::gather};

struct Case {
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;
  double density = 0.5;
  Order order = Order::row_major;
  DType y_dtype = DType::f32;
  std::optional<DType> bias_dtype = DType::f32;
};

class Multiply : public EveryKernel {
 protected:
  /// Small integers, whose every partial sum is exact in f32, and whose totals need rounding in 16 bits.
  void expect_exact(const Case& c) {
    const auto integer = [&] { return std::uniform_int_distribution(-15, 15)(random_); };
    Operand w(dtype(), c.m, c.k, c.order);
    Operand x(dtype(), c.n, c.k, c.order);
    Operand bias(c.bias_dtype.value_or(DType::f32), 1, c.m, c.order);
    const auto weights = w.fill([&] { return std::bernoulli_distribution(c.density)(random_) ? integer() : 0; });
    const auto inputs = x.fill(integer);
    const auto offsets = bias.fill([&] { return c.bias_dtype ? integer() : 0; });

    std::vector<double> expected(c.n * c.m);
    for (std::int64_t i = 0; i < c.n * c.m; ++i) {
      double sum = offsets[i % c.m];
      for (std::int64_t j = 0; j < c.k; ++j) sum += inputs[i / c.m * c.k + j] * weights[i % c.m * c.k + j];
      expected[i] = decode(c.y_dtype, encode(c.y_dtype, sum).value());
    }
    for (const Way way : kWays) {
      SCOPED_TRACE(fmt::format("way {}, m {}, k {}, n {}", static_cast<int>(way), c.m, c.k, c.n));
      const Operand y(c.y_dtype, c.n, c.m, c.order);
      Product product = product_of(x, y);
      product.bias = c.bias_dtype ? bias.data() : nullptr;
      product.bias_stride = bias.column_stride;
      product.bias_dtype = bias.dtype;
      multiply_in(way, w, product, 3);
      EXPECT_EQ(y.values(), expected);
      EXPECT_EQ(y.written(), c.n * c.m);
    }
  }

  static void multiply_in(Way way, const Operand& w, const Product& product, int threads) {
    if (way == Way::gather) return multiply(pack_bands(w.matrix()), product, kernels(), threads);
    (way == Way::by_rows ? multiply_by_rows : multiply_by_columns)(pack_panels(w.matrix()), product, kernels(),
                                                                   threads);
  }

  Operand random_reals(std::int64_t rows, std::int64_t columns) {
    Operand operand(dtype(), rows, columns, Order::row_major);
    operand.fill([&] { return std::max(0.0, std::normal_distribution()(random_)); });
    return operand;
  }

  static std::vector<double> run(Way way, const Operand& w, const Operand& x, std::int64_t tokens, int threads) {
    const Operand y(DType::f32, tokens, w.rows, Order::row_major);
    multiply_in(way, w, product_of(x, y), threads);
    return y.values();
  }

 private:
  std::mt19937 random_;
};

TEST_P(Multiply, IsExactOnEdgeShapes) {
  for (const int m : {1, 31, 32, 33, 163}) {
    for (const int k : {0, 1, 127, 128, 257}) {
      for (const int n : {1, 3, 4, 13}) expect_exact({m, k, n});
    }
  }
  for (int n = 1; n <= 25; ++n) expect_exact({37, 131, n});
  for (const int n : {240, 241, 487}) expect_exact({35, 131, n});
  expect_exact({5, 8209, 2});
  expect_exact({1031, 131, 14});
  for (const double density : {0.0, 0.01, 1.0}) {
    for (const int n : {1, 17}) expect_exact({67, 263, n, density});
  }
}

TEST_P(Multiply, IsExactWithAnyStridesOutputAndBias) {
  for (const Order order : {Order::row_major, Order::column_major, Order::backwards_with_gaps}) {
    const DType half = dtype() == DType::bf16 ? DType::bf16 : DType::f16;
    for (const DType y_dtype : {half, DType::f32}) {
      for (const std::optional<DType> bias_dtype : {std::optional<DType>(), {half}, {DType::f32}}) {
        for (const int n : {1, 14}) expect_exact({41, 139, n, 0.9, order, y_dtype, bias_dtype});
      }
    }
  }
}

TEST_P(Multiply, GivesTheSameBitsInEveryWayForAnyThreadsAndTokens) {
  const Operand w = random_reals(197, 701);
  const Operand x = random_reals(29, 701);
  const std::vector<double> expected = run(Way::by_columns, w, x, 29, 1);
  for (const Way way : kWays) {
    for (const int threads : {2, 16}) {
      for (const int tokens : {1, 3, 12, 29}) {
        EXPECT_EQ(run(way, w, x, tokens, threads), std::vector(expected.begin(), expected.begin() + tokens * w.rows));
      }
    }
  }
}

using MultiplyIntegers = Multiply;

TEST_P(MultiplyIntegers, StaysExactPastTheReachOfF32) {
  constexpr int kColumns = 2501;
  Operand w(DType::s8, 65, kColumns, Order::row_major);
  Operand x(DType::s8, 13, kColumns, Order::row_major);
  w.fill([] { return 127; });
  x.fill([] { return 127; });
  for (const Way way : kWays) {
    for (const int tokens : {1, 2, 13}) {
      const Operand y(DType::s32, tokens, w.rows, Order::row_major);
      Product product = product_of(x, y);
      product.sums_are_final = true;
      multiply_in(way, w, product, 1);
      EXPECT_EQ(y.values(), std::vector<double>(tokens * w.rows, 127 * 127 * kColumns));
    }
  }
}

using MultiplyFloats = Multiply;

TEST_P(MultiplyFloats, KeepsNanToItsOwnRowAndToken) {
  constexpr std::int64_t kSize = 40;
  Operand w = random_reals(kSize, kSize);
  Operand x = random_reals(kSize, kSize);
  w.array.set(7 * kSize + 3, std::numeric_limits<double>::quiet_NaN());
  x.array.set(1 * kSize + 9, std::numeric_limits<double>::quiet_NaN());
  for (const Way way : kWays) {
    for (const int tokens : {1, 3, 40}) {
      const std::vector<double> y = run(way, w, x, tokens, 1);
      for (std::int64_t i = 0; i < tokens * kSize; ++i) {
        const bool meets_x = i / kSize == 1 && (way == Way::by_columns || w.array.get(i % kSize * kSize + 9) != 0);
        ASSERT_EQ(std::isnan(y[i]), i % kSize == 7 || meets_x) << i;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, MultiplyIntegers, EveryKernel::all({DType::s8}), EveryKernel::label);
INSTANTIATE_TEST_SUITE_P(Cpu, Multiply, EveryKernel::all(), EveryKernel::label);
INSTANTIATE_TEST_SUITE_P(Cpu, MultiplyFloats,
                         EveryKernel::all({DType::f16, DType::bf16, DType::f32, DType::e4m3, DType::e5m2}),
                         EveryKernel::label);

}  // namespace
}  // namespace sievemm::cpu_backend
