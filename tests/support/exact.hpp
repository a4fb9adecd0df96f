// The exact test: operands of small integers, so that every sum is exact in f32 and Y has one right value.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include "core/element.hpp"
#include "sievemm/sievemm.hpp"

namespace sievemm::testing {

inline std::uint64_t scramble(std::uint64_t value) {
  for (int round = 0; round < 3; ++round) value = (value ^ value >> 31) * 0x9e3779b97f4a7c15 + 1;
  return value >> 24;
}

/// A matrix's elements by row and column.
using Fill = std::function<int(std::int64_t, std::int64_t)>;

/// Integers from -7 to 7, of which this share is nonzero.
inline Fill random_integers(double density, std::uint64_t seed) {
  return [=](std::int64_t row, std::int64_t column) {
    const std::uint64_t bits = scramble(seed << 56 ^ row << 28 ^ column);
    if (static_cast<double>(bits % 1000) >= density * 1000) return 0;
    return static_cast<int>(bits / 1000 % 7 + 1) * (bits / 7000 % 2 == 0 ? 1 : -1);
  };
}

inline Tensor tensor_of(DType dtype, std::int64_t rows, std::int64_t columns, const Fill& fill) {
  const Tensor integers = zeros(DType::s32, {rows, columns});
  for (std::int64_t i = 0; i < rows * columns; ++i) integers.as<int>()[i] = fill(i / columns, i % columns);
  return convert(integers, dtype);
}

/// Where a matrix lies in its buffer, in elements.
struct Placement {
  std::int64_t offset = 0;
  std::int64_t padding = 0;  ///< after each row, or each column
  bool column_major = false;
};

/// A matrix inside a buffer on some device. All around it is NaN, to catch stray reads and writes.
class GuardedMatrix {
 public:
  GuardedMatrix(DType dtype, std::int64_t rows, std::int64_t columns, Placement placement, Device device)
      : shape_{rows, columns},
        strides_(placement.column_major ? Shape{1, rows + placement.padding} : Shape{columns + placement.padding, 1}),
        offset_(placement.offset),
        host_(zeros(dtype, {2 * offset_ + (placement.column_major ? columns * strides_[1] : rows * strides_[0])})) {
    std::memset(host_.data, 0xff, byte_size(dtype, host_.size()));
    buffer_ = copy_to(host_, device);
  }

  /// Sets what the buffer should hold, on the host only.
  void expect(const Fill& fill) {
    const Tensor values = tensor_of(host_.dtype, shape_[0], shape_[1], fill);
    const int width = bit_width(host_.dtype);
    for (std::int64_t i = 0; i < values.size(); ++i) {
      const std::int64_t place = offset_ + i / shape_[1] * strides_[0] + i % shape_[1] * strides_[1];
      store_bits(host_.data, width, place, load_bits(values.data, width, i));
    }
  }

  void assign(const Fill& fill) {
    expect(fill);
    copy(host_, buffer_);
  }

  MutableTensorView view() const {
    return {buffer_.as<char>() + byte_size(host_.dtype, offset_), host_.dtype, shape_, strides_, buffer_.device};
  }

  ::testing::AssertionResult holds_what_is_expected() const {
    const Tensor found = copy_to(buffer_, cpu());
    const int width = bit_width(host_.dtype);
    for (std::int64_t i = 0; i < found.size(); ++i) {
      const std::uint64_t got = load_bits(found.data, width, i);
      const std::uint64_t wanted = load_bits(host_.data, width, i);
      if (got == wanted || (is_zero(host_.dtype, got) && is_zero(host_.dtype, wanted))) continue;
      return ::testing::AssertionFailure()
             << "element " << i - offset_ << " with strides " << to_string(strides_) << " is "
             << decode(host_.dtype, got) << ", not " << decode(host_.dtype, wanted);
    }
    return ::testing::AssertionSuccess();
  }

 private:
  Shape shape_;
  Shape strides_;
  std::int64_t offset_;
  Tensor host_;
  Tensor buffer_;
};

struct ExactCase {
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;
  Fill w = random_integers(0.4, 1);
  DType dtype = DType::f16;
  bool f32_output = true;
  std::optional<DType> bias = {};
  Placement x = {};
  Placement y = {.offset = 64};
};

/// One case's operands on a device, and its right answer.
class ExactTest {
 public:
  ExactTest(const ExactCase& test, Device device)
      : test_(test),
        device_(device),
        w_(tensor_of(test.dtype, test.m, test.k, test.w)),
        x_(test.dtype, test.n, test.k, test.x, device),
        bias_(test.bias.value_or(DType::f32), 1, test.m, {}, device),
        sums_(test.n * test.m) {
    const Fill x = random_integers(0.9, 2);
    const Fill bias = random_integers(test.bias ? 1 : 0, 3);
    x_.assign(x);
    bias_.assign(bias);
    const Tensor w_values = convert(w_, DType::s32);
    const Tensor x_values = tensor_of(DType::s32, test.n, test.k, x);
#pragma omp parallel for
    for (std::int64_t i = 0; i < test.n * test.m; ++i) {
      const int* w_row = w_values.as<int>() + i % test.m * test.k;
      const int* x_row = x_values.as<int>() + i / test.m * test.k;
      int sum = bias(0, i % test.m);
      for (std::int64_t column = 0; column < test.k; ++column) sum += w_row[column] * x_row[column];
      sums_[i] = sum;
    }
  }

  const Tensor& w() const { return w_; }

  /// Calls multiply(x, y, options) with a Y full of NaN, and compares every element of Y's buffer.
  template <class Multiply>
  ::testing::AssertionResult is_passed_by(Multiply multiply) const {
    GuardedMatrix y(test_.f32_output ? DType::f32 : test_.dtype, test_.n, test_.m, test_.y, device_);
    y.expect([this](std::int64_t token, std::int64_t row) { return sums_[token * test_.m + row]; });
    RunOptions options;
    if (test_.bias) options.bias = TensorView(bias_.view().data, *test_.bias, {test_.m}, device_);
    multiply(x_.view(), y.view(), options);
    return y.holds_what_is_expected() << " for " << test_.m << "x" << test_.k << " with " << test_.n << " tokens";
  }

 private:
  ExactCase test_;
  Device device_;
  Tensor w_;
  GuardedMatrix x_;
  GuardedMatrix bias_;
  std::vector<int> sums_;
};

/// Memory of just this size, full of NaN.
inline Tensor poisoned_bytes(std::size_t bytes, Device device) {
  const Tensor host = zeros(DType::u8, {static_cast<std::int64_t>(bytes)});
  std::memset(host.data, 0xff, bytes);
  return copy_to(host, device);
}

}  // namespace sievemm::testing
