// The operation around the product in f64, and how far f32 can move it in any order. For the host and the GPU alike.
#pragma once

#include "verify/sums.hpp"

namespace sievemm::verifier {

constexpr double kRounding = 0x1p-24;  // the most that one f32 operation loses of its result
constexpr double kSmallestF32 = 0x1p-126;
constexpr double kLargestF32 = 0x1.fffffep127;

struct Interval {
  double low;
  double high;
};

/// What comes before the activation, for one output: alpha · x_scale · w_scale · sum + beta · c + bias.
struct Affine {
  double alpha;
  double x_scale;
  double w_scale;
  double beta;
  double c;  ///< 0 where beta is
  double bias;

  double scale() const { return alpha * x_scale * w_scale; }
  double of(double sum) const { return scale() * sum + beta * c + bias; }
  double addends() const { return fabs(beta * c) + fabs(bias); }
  /// The most that some of the scales can enlarge a value.
  double gain() const { return fmax(1.0, fabs(alpha)) * fmax(1.0, fabs(x_scale)) * fmax(1.0, fabs(w_scale)); }

  /// The error of the result, for a sum that is off by `error`. An accumulator may start from the addends, and then
  /// loses `in_f32` of them too.
  double error_for(double sum, double error, double in_f32) const {
    constexpr int kOperations = 8;  // no term passes through more, with its conversion to f32 and out_scale
    const double reach = fabs(sum) + error;
    const double underflow = kOperations * kSmallestF32 * gain() * fmax(1.0, reach);
    return fabs(scale()) * error + in_f32 * addends() + kOperations * kRounding * (fabs(scale()) * reach + addends()) +
           underflow;
  }

  /// Whether f32 holds every intermediate result, for integer sums up to `peak`, even with `out_scale` folded in.
  bool is_exact(double peak, double out_scale) const {
    const double scale_grain = grain(alpha) * grain(x_scale) * grain(w_scale);
    const double unit = fmin(scale_grain, fmin(grain(beta) * grain(c), grain(bias)));
    const double units = (fabs(scale()) * fmax(1.0, peak) + addends()) / unit;
    return units * fmax(1.0, fabs(out_scale) / grain(out_scale)) < 0x1p24 && is_moderate(alpha) &&
           is_moderate(x_scale) && is_moderate(w_scale) && is_moderate(beta) && is_moderate(c) && is_moderate(bias) &&
           is_moderate(out_scale);
  }

 private:
  /// No product of five such numbers leaves f32's normal range.
  static bool is_moderate(double value) { return grain(value) >= 0x1p-24 && fabs(value) <= 0x1p24; }
};

/// sievemm::Activation, whose header the device can't read.
enum class Gate : unsigned char { none, relu, gelu, gelu_tanh, silu };

inline bool is_gelu(Gate gate) { return gate == Gate::gelu || gate == Gate::gelu_tanh; }

/// What comes after it: the activation, out_scale and the clamp.
struct Finish {
  Gate gate;
  double out_scale;
  Interval clamp;

  bool is_smooth() const { return gate >= Gate::gelu; }

  double of(double z) const { return clamped(out_scale * activated(z)); }

  /// All that an f32 implementation can make of a value within `error` of a finite z, if out_scale too is known only
  /// to within `scale_error`.
  Interval around(double z, double error, double scale_error = 0) const {
    const double left = activated(z - error);
    const double right = activated(z + error);
    Interval range{fmin(left, right), fmax(left, right)};
    if (is_smooth() && fabs(z - dip()) < error) range.low = fmin(range.low, activated(dip()));
    const double slack = is_smooth() ? approximation() * (fabs(z) + error) + kSmallestF32 : 0;
    const double a = out_scale * (range.low - slack);
    const double b = out_scale * (range.high + slack);
    const double flushed = fmax(fabs(a), fabs(b)) > 0 ? kSmallestF32 : 0;
    const double spread = scale_error > 0 ? scale_error * (fmax(-range.low, range.high) + slack) + kSmallestF32 : 0;
    return {clamped(fmin(a, b) - flushed - spread), clamped(fmax(a, b) + flushed + spread)};
  }

 private:
  double clamped(double value) const { return confined(value, clamp.low, clamp.high); }

  double activated(double z) const {
    if (gate == Gate::none) return z;
    if (gate == Gate::relu || z == -infinity()) return z < 0 ? 0 : z;
    if (gate == Gate::gelu) return z * erfc(-z * 0.7071067811865476) / 2;
    const double half_logit = gate == Gate::silu ? z / 2 : 0.7978845608028654 * (z + 0.044715 * z * z * z);
    return z / (1 + exp(-2 * half_logit));
  }

  /// A smooth activation falls up to here, and then rises.
  double dip() const {
    if (gate == Gate::silu) return -1.2784645427610738;
    return gate == Gate::gelu ? -0.7517915246935645 : -0.7524614220710163;
  }

  /// What f32 code may lose, as a share of the argument, since 1 + erf and 1 + tanh cancel on the left. A GPU's tanh
  /// instruction promises only 11 bits; its exp and division are far better.
  double approximation() const { return gate == Gate::gelu ? 0x1p-20 : 0x1p-12 + 0x1p-20; }
};

struct RowTerms {
  double w_scale;
  double beta;
  double bias;
};

/// The terms of a whole batch. Tokens count through all of its products.
struct Operation {
  double alpha;
  const double* x_scales;  ///< [tokens]
  const RowTerms* rows;    ///< [batch][m]
  Rows c;                  ///< read only where beta is not 0
  Finish finish;
  bool is_plain;  ///< no term is given, so an integer sum need not pass through f32
  Index tokens_each;
  Index m;
  bool gated;

  /// Y's last size.
  Index outputs() const { return gated ? m / 2 : m; }

  /// The row's number in the whole batch.
  Index row_in_batch(Index token, Index row) const { return token / tokens_each * m + row; }

  Affine at(Index token, Index row) const {
    const RowTerms& own = rows[row_in_batch(token, row)];
    return {alpha, x_scales[token], own.w_scale, own.beta, own.beta != 0 ? c.at(token, row) : 0, own.bias};
  }
};

}  // namespace sievemm::verifier
