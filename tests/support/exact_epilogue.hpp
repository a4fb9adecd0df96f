// An epilogue of powers of two and small integers, which f32 computes exactly for sums below 2^18.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <vector>

#include "sievemm/matmul.hpp"
#include "support/fills.hpp"
#include "support/guarded.hpp"

namespace sievemm::testing {

/// How a Factor reaches the product.
enum class Given : std::uint8_t { absent, number, device_scalar, vector };

struct ExactEpilogue {
  Given alpha = Given::absent;
  Given w_scale = Given::absent;
  Given x_scale = Given::absent;
  Given beta = Given::absent;  ///< a vector has zeros, at which C is NaN
  Given out_scale = Given::absent;
  std::optional<DType> c_dtype = {};  ///< without one, C is Y itself
  Placement c = {};
  bool relu = false;
  std::optional<Clamp> clamp = {};
  bool gated = false;

  /// Every term but relu, which would hide half of the sums. Its C is apart from Y, so a product can run twice.
  static ExactEpilogue whole(DType c_dtype) {
    return {.alpha = Given::device_scalar,
            .w_scale = Given::vector,
            .x_scale = Given::vector,
            .beta = Given::vector,
            .out_scale = Given::number,
            .c_dtype = c_dtype,
            .clamp = Clamp{-700, 900}};
  }
};

/// An epilogue's terms on a device, and what they make of a sum.
class ExactTerms {
 public:
  ExactTerms(const ExactEpilogue& epilogue, std::optional<DType> bias, std::int64_t m, std::int64_t n, Device device)
      : epilogue_(epilogue), device_(device), bias_(random_integers(bias ? 1 : 0, 3)) {
    place(options_.alpha, epilogue.alpha, 1, [this](auto) { return alpha(); });
    place(options_.w_scale, epilogue.w_scale, m, [this](auto row) { return w_scale(row); });
    place(options_.x_scale, epilogue.x_scale, n, [this](auto token) { return x_scale(token); });
    place(options_.beta, epilogue.beta, m, [this](auto row) { return beta(row); });
    place(options_.out_scale, epilogue.out_scale, 1, [this](auto) { return out_scale(); });
    if (bias) options_.bias = vector(*bias, m, [this](auto row) { return bias_(0, row); });
    if (epilogue.c_dtype) {
      options_.c = memory_.emplace_back(
          guarded(*epilogue.c_dtype, n, m, epilogue.c, device, [this](auto token, auto row) { return c(token, row); }));
    }
    options_.activation = epilogue.relu ? Activation::relu : Activation::none;
    options_.gated = epilogue.gated;
    options_.clamp = epilogue.clamp;
  }

  /// Where C is Y, it also fills `y`.
  RunOptions options_for(GuardedMatrix& y) const {
    RunOptions options = options_;
    if (epilogue_.beta != Given::absent && !epilogue_.c_dtype) {
      y.assign([this](auto token, auto row) { return c(token, row); });
      options.c = y.view();
    }
    return options;
  }

  /// Before it is rounded to Y's type. `sum(row)` is the token's.
  template <class Sum>
  double result(Sum sum, std::int64_t token, std::int64_t column) const {
    const auto argument = [&](std::int64_t row) {
      const double value = alpha() * x_scale(token) * w_scale(row) * sum(row) + bias_(0, row);
      return beta(row) != 0 ? value + beta(row) * c(token, row) : value;
    };
    double value = argument(epilogue_.gated ? 2 * column : column);
    value = out_scale() * (epilogue_.relu ? std::max(value, 0.0) : value);
    if (epilogue_.gated) value = static_cast<float>(value * argument(2 * column + 1));
    return epilogue_.clamp ? std::clamp<double>(value, epilogue_.clamp->low, epilogue_.clamp->high) : value;
  }

 private:
  using Values = std::function<double(std::int64_t)>;

  /// A single value is the first of the choices.
  static double pick(Given given, std::int64_t index, double absent, const std::array<double, 4>& choices) {
    if (given == Given::absent) return absent;
    return choices[given == Given::vector ? scramble(index) % choices.size() : 0];
  }

  double alpha() const { return epilogue_.alpha == Given::absent ? 1 : -0.5; }
  double w_scale(std::int64_t row) const { return pick(epilogue_.w_scale, row, 1, {2, 1, 0.5, -1}); }
  double x_scale(std::int64_t token) const { return pick(epilogue_.x_scale, ~token, 1, {0.25, 0.5, 1, 2}); }
  double beta(std::int64_t row) const { return pick(epilogue_.beta, row << 20, 0, {3, 0, -2, 1}); }
  double out_scale() const { return epilogue_.out_scale == Given::absent ? 1 : 0.5; }
  double c(std::int64_t token, std::int64_t row) const {
    return beta(row) == 0 ? std::numeric_limits<double>::quiet_NaN() : c_(token, row);
  }

  /// With NaN between its elements.
  TensorView vector(DType dtype, std::int64_t size, const Values& values) {
    memory_.push_back(guarded(dtype, size, 1, {.padding = 1}, device_, [&](auto i, auto) { return values(i); }));
    return {memory_.back().data, dtype, {size}, {2}, device_};
  }

  void place(Factor& factor, Given given, std::int64_t size, const Values& values) {
    if (given == Given::absent) return;
    factor = given == Given::number ? Factor(values(0))
                                    : Factor(vector(DType::f32, given == Given::vector ? size : 1, values));
  }

  ExactEpilogue epilogue_;
  Device device_;
  Fill bias_;
  Fill c_ = random_integers(1, 4);
  std::vector<Tensor> memory_;
  RunOptions options_;
};

}  // namespace sievemm::testing
