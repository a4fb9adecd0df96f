// The rule that judges one output, on the host and on the GPU alike. docs/accuracy.md gives the reasons.
#pragma once

#include "verify/number.hpp"

namespace sievemm::verifier {

/// What the reference keeps of one output's products, the bias among them.
struct Sums {
  double value;
  double magnitudes;
  /// Alone of the three it takes zero weights in, so it is NaN if one of them meets a NaN or Inf of X.
  double squares;

  void add(double w, double x) {
    if (w != 0) {
      value += w * x;
      magnitudes += fabs(w) * fabs(x);
    }
    squares += (w * w) * (x * x);
  }

  double positive() const { return (magnitudes + value) / 2; }
  double negative() const { return (magnitudes - value) / 2; }
  /// H: no partial sum exceeds it, in any order.
  double peak() const { return fmax(positive(), negative()); }
};

/// What is the same for all outputs of a product.
struct Rule {
  double growth;     ///< the most that summing can lose, as a share of the largest partial sum
  double underflow;  ///< the most that flushing tiny products can lose
  bool integers;     ///< no operand has a fraction
};

/// From best to worst.
enum class Outcome : unsigned char {
  exact,
  rounding,
  due_overflow,    ///< Inf, where the result is too large for Y's type
  due_non_finite,  ///< NaN or Inf that an operand brought
  unusual,         ///< suspect from here on
  sum_overflow,    ///< NaN or Inf, where a partial sum can pass f32's range
  beyond_bound,    ///< wrong from here on
  inexact,
  lost_non_finite,  ///< finite, where NaN or Inf is due
  stray_non_finite,
};

struct Finding {
  Outcome outcome;
  double value;
  double reference;
  double bound;
  double usual;  ///< the error that rounding rarely passes

  bool wrong() const { return outcome >= Outcome::beyond_bound; }
  bool suspect() const { return outcome >= Outcome::unusual && !wrong(); }
  /// 0 unless both numbers are finite.
  double error() const { return is_finite(value - reference) ? fabs(value - reference) : 0; }
};

inline Finding judge_exactly(const Sums& sums, Format format, double y) {
  const double due = round_to(format, sums.value);
  const double bound = is_finite(due) ? fabs(due - sums.value) : 0;
  Outcome outcome = Outcome::stray_non_finite;
  if (y == due) {
    outcome = is_finite(y) ? Outcome::exact : Outcome::due_overflow;
  } else if (is_finite(y)) {
    outcome = is_finite(due) ? Outcome::inexact : Outcome::lost_non_finite;
  }
  return {outcome, y, sums.value, bound, bound};
}

/// Whether finite operands can leave this NaN or Inf by overflowing the f32 sum.
inline bool sum_can_overflow(const Sums& sums, double slack, double y) {
  const bool upward = sums.positive() + slack >= overflow_threshold(Format::f32);
  const bool downward = sums.negative() + slack >= overflow_threshold(Format::f32);
  if (is_nan(y)) return upward && downward;
  return y > 0 ? upward : downward;
}

/// An error of the f32 sum, and on top of it the rounding to Y's type.
inline double with_last_rounding(double sum_error, Format format, double reference) {
  return sum_error + spacing(format, fabs(reference) + sum_error) / 2;
}

inline Finding judge_within_bounds(const Rule& rule, const Sums& sums, Format format, double y) {
  // Signed products mostly cancel, so partial sums stay near the result. fmin passes over a NaN.
  const double likely_peak = fmin(sums.peak(), fabs(sums.value) + 4 * sqrt(sums.squares));
  const double sum_bound = rule.growth * sums.peak() + rule.underflow;
  const double sum_usual = rule.growth * likely_peak + rule.underflow;
  Finding found{Outcome::rounding, y, sums.value, with_last_rounding(sum_bound, format, sums.value),
                with_last_rounding(sum_usual, format, sums.value)};
  if (is_finite(y)) {
    if (found.error() > found.usual) found.outcome = Outcome::unusual;
    if (found.error() > found.bound) found.outcome = Outcome::beyond_bound;
    return found;
  }
  // How far off the f32 sum must have been to round to this Inf.
  const double miss = is_nan(y) ? infinity() : overflow_threshold(format) - (y > 0 ? sums.value : -sums.value);
  found.outcome = sum_can_overflow(sums, sum_bound, y) ? Outcome::sum_overflow : Outcome::stray_non_finite;
  if (miss <= sum_bound) found.outcome = Outcome::unusual;
  if (miss <= sum_usual) found.outcome = Outcome::due_overflow;
  return found;
}

/// Whether f32 holds every partial sum exactly.
inline bool allows_exact_test(const Rule& rule, const Sums& sums) {
  return rule.integers && (sums.peak() <= 0x1p24 || !is_finite(sums.value));
}

inline Finding judge(const Rule& rule, const Sums& sums, Format format, double y) {
  if (is_nan(y) && (is_nan(sums.value) || is_nan(sums.squares))) return {Outcome::due_non_finite, y, sums.value, 0, 0};
  if (!is_finite(sums.value)) {
    const Outcome otherwise = is_finite(y) ? Outcome::lost_non_finite : Outcome::stray_non_finite;
    return {y == sums.value ? Outcome::due_non_finite : otherwise, y, sums.value, 0, 0};
  }
  return allows_exact_test(rule, sums) ? judge_exactly(sums, format, y) : judge_within_bounds(rule, sums, format, y);
}

}  // namespace sievemm::verifier
