// The exact test: operands of small integers, so that every sum is exact in the accumulator and Y has one right value.
//
// Hopper's fp8 sums keep 13 fraction bits, and so every integer below 2^14. The default operands stay below that in the
// 256 columns between two moves to f32, since 256 * 7 * 7 is less, and with fast accumulation in all of k.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "sievemm/sievemm.hpp"
#include "support/exact_epilogue.hpp"
#include "support/fills.hpp"
#include "support/guarded.hpp"

namespace sievemm::testing {

struct ExactCase {
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;
  Fill w = random_integers(0.4, 1);
  DType dtype = DType::f16;
  std::optional<DType> x_dtype = {};  ///< by default operand_type(dtype)
  Precision precision = Precision::standard;
  DType y_dtype = DType::f32;
  std::optional<DType> bias = {};
  ExactEpilogue epilogue = {};
  Placement x = {};
  Placement y = {.offset = 64};
  Placement w_placement = {};  ///< for placed_w()
  Fill x_values = {};          ///< by default, random ones that keep the sums exact
};

/// The pattern that the 2:4 layout wants at this precision.
inline Fill structured(Precision precision, const Fill& values = random_integers(0.85, 1)) {
  return precision == Precision::tf32 ? one_of_two(values) : two_of_four(values);
}

/// One case's operands on a device, and its right answer.
class ExactTest {
 public:
  ExactTest(const ExactCase& test, Device device)
      : test_(test),
        device_(device),
        w_(tensor_of(test.dtype, test.m, test.k, test.w)),
        x_(guarded(test.x_dtype.value_or(operand_type(test.dtype)), test.n, test.k, test.x, device, x_fill(test))),
        terms_(test.epilogue, test.bias, test.m, test.n, device),
        sums_(test.n * test.m) {
    const Tensor w_values = convert(w_, DType::s32);
    const Tensor x_values = tensor_of(DType::s32, test.n, test.k, x_fill(test));
#pragma omp parallel for
    for (std::int64_t i = 0; i < test.n * test.m; ++i) {
      const int* w_row = w_values.as<int>() + i % test.m * test.k;
      const int* x_row = x_values.as<int>() + i / test.m * test.k;
      int sum = 0;
      for (std::int64_t column = 0; column < test.k; ++column) sum += w_row[column] * x_row[column];
      sums_[i] = sum;
    }
  }

  /// Row-major, on the host.
  const Tensor& w() const { return w_; }
  /// On the device, as w_placement says.
  Tensor placed_w() const { return guarded(test_.dtype, test_.m, test_.k, test_.w_placement, device_, test_.w); }

  /// Calls multiply(x, y, options) with a Y full of NaN, and compares every element of Y's buffer. An integer Y has no
  /// NaN, so it gets a second call with another fill.
  template <class Multiply>
  ::testing::AssertionResult is_passed_by(Multiply multiply) const {
    ::testing::AssertionResult result = is_passed_by(multiply, 0xff);
    if (result && !element_format(test_.y_dtype).is_float()) result = is_passed_by(multiply, 0x55);
    return result << " for " << test_.m << "x" << test_.k << " " << name(test_.dtype) << " with " << test_.n
                  << " tokens";
  }

 private:
  static Fill x_fill(const ExactCase& test) {
    if (test.x_values) return test.x_values;
    if (test.precision != Precision::fast_accumulation) return random_integers(0.9, 2);
    return random_integers(std::min(0.9, 2048.0 / static_cast<double>(test.k + 1)), 2, 1);
  }

  template <class Multiply>
  ::testing::AssertionResult is_passed_by(Multiply& multiply, int poison) const {
    GuardedMatrix y(test_.y_dtype, test_.n, test_.epilogue.gated ? test_.m / 2 : test_.m, test_.y, device_, poison);
    const RunOptions options = terms_.options_for(y);
    y.expect([this](std::int64_t token, std::int64_t column) {
      const auto sum_of = [&](std::int64_t row) {
        // Only an s32 Y gets s8's sums past 2^24 without their passing through f32.
        const int sum = sums_[token * test_.m + row];
        return test_.y_dtype == DType::s32 ? sum : double{static_cast<float>(sum)};
      };
      return terms_.result(sum_of, token, column);
    });
    multiply(TensorView(x_), MutableTensorView(y.view()), options);
    return y.holds_what_is_expected();
  }

  ExactCase test_;
  Device device_;
  Tensor w_;
  Tensor x_;
  ExactTerms terms_;
  std::vector<int> sums_;
};

}  // namespace sievemm::testing
