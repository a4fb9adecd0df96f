// The rule that judges one output, on the host and on the GPU alike. docs/internals/accuracy.md gives the reasons.
#pragma once

#include "verify/operation.hpp"

namespace sievemm::verifier {

/// The times that a product was allowed to round to Y's type before the last.
struct EarlyRounding {
  int partials;  ///< of a split sum; 0 if they stay in f32
  bool before_bias;
  bool to_f32;  ///< an integer sum, which is the only one to lose by it

  bool any() const { return partials > 0 || before_bias; }
};

/// One element of Y, with all that it depends on. A diagnosis changes some of it, and judges again.
struct Facts {
  Summing summing;
  EarlyRounding early;
  Finish finish;
  Format format;
  Sums sums;
  Affine affine;
  bool is_plain;
  double y;
  bool closely;  ///< a diagnosis holds it against the element that it stands out
  /// In a gated product the element is the gate, and its up is a factor of `finish.out_scale`. This is how far that
  /// makes the scale uncertain.
  Allowance of_up;
};

/// From best to worst.
enum class Outcome : unsigned char {
  exact,
  rounding,
  due_overflow,    ///< Inf, where the result is too large for Y's type
  due_non_finite,  ///< what a NaN or Inf of an operand leads to
  unusual,         ///< suspect from here on
  early_overflow,  ///< what an overflow on the way leads to, where one is possible
  beyond_bound,    ///< wrong from here on
  inexact,
  lost_non_finite,  ///< finite, but not what a NaN, an Inf or an overflow leads to
  stray_non_finite,
};

struct Finding {
  Outcome outcome;
  bool exact;  ///< the exact test applied
  double value;
  double reference;
  Allowance allowed;  ///< on the value's side of the reference
  /// It is within its bounds, but off by a good part of one product, so a mistake may hide in them.
  bool stands_out;

  bool wrong() const { return outcome >= Outcome::beyond_bound; }
  bool suspect() const { return outcome >= Outcome::unusual && !wrong(); }
  bool ok() const { return outcome < Outcome::unusual; }
  /// 0 unless both numbers are finite.
  double error() const { return is_finite(value - reference) ? fabs(value - reference) : 0; }
};

class Output {
 public:
  explicit Output(const Facts& facts)
      : summing_(facts.summing),
        early_(facts.early),
        finish_(facts.finish),
        format_(facts.format),
        sums_(facts.sums),
        affine_(facts.affine),
        of_up_(facts.of_up),
        is_plain_(facts.is_plain),
        z_(affine_.of(sums_.value)),
        y_(facts.y) {}

  Finding judge() const {
    Finding found{Outcome::exact, summing_.exact_below > 0, y_, format_.saturated(finish_.of(z_)), {0, 0}, false};
    if (!is_finite(z_) || !is_finite(finish_.out_scale)) {
      found.outcome = follows_from(z_) ? Outcome::due_non_finite : fault(Outcome::lost_non_finite);
    } else {
      found.exact = allows_exact_test();
      found.exact ? judge_exactly(found) : judge_within_bounds(found);
      if (found.wrong() && can_overflow_to_y()) found.outcome = Outcome::early_overflow;
    }
    if (found.outcome >= Outcome::unusual && is_nan(sums_.squares) && follows_from(not_a_number())) {
      return {Outcome::due_non_finite, found.exact, y_, y_, {0, 0}, false};
    }
    return found;
  }

  /// How far the activation's argument may be off.
  Allowance argument_error() const {
    if (allows_exact_test()) return {0, 0};
    const Allowance of_sum = summing_.allowance(sums_);
    const Allowance early = rounds_early() ? early_losses(of_sum.worst) : Allowance{0, 0};
    return {error_for(of_sum.worst, early.worst), error_for(of_sum.usual, early.usual)};
  }

  /// What Y may be before its last rounding, if the sum is off by up to `error`.
  Interval results_within(double error) const {
    return results_for(error, rounds_early() ? early_losses(error).usual : 0, of_up_.usual);
  }

 private:
  Outcome fault(Outcome if_finite) const { return is_finite(y_) ? if_finite : Outcome::stray_non_finite; }
  Outcome success(Outcome if_finite) const { return is_finite(y_) ? if_finite : Outcome::due_overflow; }

  /// The smooth activations tend to 0 on the left, but their formulas give NaN at -Inf.
  bool follows_from(double z) const {
    if (z == -infinity() && finish_.is_smooth() && same(y_, format_.stored(not_a_number()))) return true;
    return same(y_, format_.stored(finish_.of(z)));
  }

  bool allows_exact_test() const {
    if (sums_.peak() >= summing_.exact_below || finish_.is_smooth() || rounds_early() || of_up_.worst > 0) return false;
    if (!summing_.in_integers) return affine_.is_exact(sums_.peak(), finish_.out_scale);
    const bool converts_once = is_plain_ && (format_.integer || format_.bits == 32);
    return converts_once || affine_.is_exact(fabs(sums_.value), finish_.out_scale);
  }

  void judge_exactly(Finding& found) const {
    const double due = format_.stored(found.reference);
    if (is_finite(due)) found.allowed = {fabs(due - found.reference), fabs(due - found.reference)};
    found.outcome = fault(is_finite(due) ? Outcome::inexact : Outcome::lost_non_finite);
    if (early_.to_f32 && is_plain_ && format_.integer && y_ == format_.stored(static_cast<float>(z_)))
      found.outcome = Outcome::rounding;
    if (y_ == due) found.outcome = success(Outcome::exact);
  }

  void judge_within_bounds(Finding& found) const {
    const Allowance of_sum = summing_.allowance(sums_);
    const Allowance early = rounds_early() ? early_losses(of_sum.worst) : Allowance{0, 0};
    const Interval worst = results_for(of_sum.worst, early.worst, of_up_.worst);
    const Interval usual = results_for(of_sum.usual, early.usual, of_up_.usual);
    found.allowed = {reach(worst, found.reference), reach(usual, found.reference)};
    found.outcome =
        fault(is_finite(format_.stored(found.reference)) ? Outcome::beyond_bound : Outcome::lost_non_finite);
    if (can_round_to_y(worst)) found.outcome = can_round_to_y(usual) ? success(Outcome::rounding) : Outcome::unusual;
    if (found.outcome != Outcome::rounding) return;
    const double part_of_product = sqrt(sums_.squares / summing_.products) / 4;
    found.stands_out =
        part_of_product < of_sum.usual && !can_round_to_y(results_for(part_of_product, early.usual, of_up_.usual));
  }

  double error_for(double sum_error, double early_loss) const {
    return affine_.error_for(sums_.value, sum_error, summing_.in_f32) + early_loss;
  }

  Interval results_for(double sum_error, double early_loss, double scale_error) const {
    return finish_.around(z_, error_for(sum_error, early_loss), scale_error);
  }

  bool rounds_early() const { return early_.any() && !format_.integer; }

  /// How far early roundings can move the activation's argument.
  Allowance early_losses(double sum_error) const {
    const double scale = fabs(affine_.scale());
    double once = 0;
    if (early_.before_bias) {
      // Half a step before the scales is up to a whole one after them, and the scaled product may be rounded too.
      once = format_.spacing(scale * (fabs(sums_.value) + sum_error)) * (scale == 1 ? 0.5 : 1.5);
      if (finish_.gate != Gate::none || finish_.out_scale != 1) once += format_.spacing(fabs(z_) + once) / 2;
    }
    if (early_.partials == 0) return {once, once};
    // Each part is rounded, and so is the total after each. These losses have either sign, so they mostly cancel.
    const double parts = early_.partials;
    return {once + (parts + 2) * format_.spacing(scale * sums_.peak() + affine_.addends()),
            once + 1.5 * sqrt(parts) * format_.spacing(scale * sums_.likely_peak() + affine_.addends())};
  }

  /// Rounding, saturation and overflow all keep the order of values, so the ends decide.
  bool can_round_to_y(Interval results) const {
    return format_.stored(results.low) <= y_ && y_ <= format_.stored(results.high);
  }

  /// How far from the reference the results go on Y's side, with their last rounding.
  double reach(Interval results, double reference) const {
    const double end = format_.saturated(y_ < reference ? results.low : results.high);
    return fabs(end - reference) + format_.spacing(end) / 2;
  }

  /// Whether finite operands can leave this Y by overflowing in a partial sum, or between two scales.
  bool can_overflow_to_y() const {
    double room = fmin(summing_.largest, kLargestF32 / (affine_.gain() * fmax(1.0, fabs(finish_.out_scale))));
    if (rounds_early()) room = fmin(room, format_.largest / affine_.gain());
    const double extra = summing_.allowance(sums_).worst + affine_.addends();
    const bool upward = fmax(1.0, sums_.positive()) + extra >= room;
    const bool downward = fmax(1.0, sums_.negative()) + extra >= room;
    return (upward && follows_from(affine_.of(infinity()))) || (downward && follows_from(affine_.of(-infinity()))) ||
           (upward && downward && follows_from(not_a_number()));
  }

  Summing summing_;
  EarlyRounding early_;
  Finish finish_;
  Format format_;
  Sums sums_;
  Affine affine_;
  Allowance of_up_;
  bool is_plain_;
  double z_;  ///< the activation's argument
  double y_;
};

/// All that is known of a product before its Y is seen. Its memory is on the device that judges.
struct Rule {
  const Sums* sums;       ///< [tokens][m]
  const float* nonzeros;  ///< [batch][m]: in each row of W
  Summing summing;
  EarlyRounding early;
  Operation operation;

  double nonzeros_at(Index token, Index row) const { return nonzeros[operation.row_in_batch(token, row)]; }

  Facts facts(const Rows& y, Index token, Index output) const {
    Facts found = of_row(y.format, token, operation.gated ? 2 * output : output);
    found.y = y.at(token, output);
    if (!operation.gated) return found;
    Facts up = of_row(y.format, token, 2 * output + 1);
    up.finish.gate = Gate::none;
    const Allowance error = Output(up).argument_error();
    const double scale = fabs(found.finish.out_scale);
    found.finish.out_scale *= up.affine.of(up.sums.value);
    found.of_up = {scale * error.worst, scale * error.usual};
    // A zero of the up's row may meet a NaN of X too.
    if (is_nan(up.sums.squares)) found.sums.squares = up.sums.squares;
    return found;
  }

 private:
  Facts of_row(const Format& format, Index token, Index row) const {
    return {summing.for_row(nonzeros_at(token, row)),
            early,
            operation.finish,
            format,
            sums[token * operation.m + row],
            operation.at(token, row),
            operation.is_plain,
            0,
            false,
            {0, 0}};
  }
};

}  // namespace sievemm::verifier
