// One output's sum of products, and how far summing can move it. For the host and the GPU alike.
#pragma once

#include "verify/number.hpp"

namespace sievemm::verifier {

/// How much an operand counts for in the error bounds. A tensor core aligns a subnormal as it would the smallest normal
/// number, and cuts its neighbours accordingly. It counts double, as H takes in only half of `Sums::magnitudes`.
inline double weight_in_bounds(double value, const Format& format) {
  const double size = fabs(value);
  return size != 0 && size < format.smallest_normal ? 2 * format.smallest_normal : size;
}

/// An operand's magnitude if it is an integer, and else Inf. NaN and Inf give 0, as they leave other outputs exact.
inline double integer_size(double value) {
  if (!is_finite(value)) return 0;
  return value == rint(value) ? fabs(value) : infinity();
}

/// The largest integer_size() in each operand.
struct IntegerSizes {
  float w;
  float x;
};

/// What the reference keeps of one output's products.
struct Sums {
  double value;
  double magnitudes;
  /// Alone of the three it takes zero weights in, so it is NaN if one of them meets a NaN or Inf of X.
  double squares;

  double positive() const { return (magnitudes + value) / 2; }
  double negative() const { return (magnitudes - value) / 2; }
  /// H: no partial sum exceeds it, in any order.
  double peak() const { return fmax(positive(), negative()); }
  /// Signed products mostly cancel, so partial sums stay near the result. fmin passes over a NaN.
  double likely_peak() const { return fmin(peak(), fabs(value) + 4 * sqrt(squares)); }
};

struct Allowance {
  double worst;  ///< no honest result is further off
  double usual;  ///< an honest result rarely is
};

/// What a unit loses on the sums of one product. units.cpp fills it in.
struct Summing {
  double in_f32;        ///< the most, as a share of the largest partial sum, in an f32 accumulator
  double of_peak;       ///< and further, where the whole sum is kept in fewer bits
  double of_each;       ///< of every product, where operands are shortened or short runs are summed in fewer bits
  double drift;         ///< what those two come to if all products have one sign
  double noise;         ///< and usually, if their signs are random
  double underflow;     ///< the most that flushing tiny products can lose
  double exact_below;   ///< a sum is exact if its H is less; 0 if an operand has a fraction
  double largest;       ///< that a partial sum can be without overflowing
  double f32_steps;     ///< those that `in_f32` counts
  double narrow_steps;  ///< those that `of_peak` counts
  double products;      ///< that can be other than 0
  double of_operands;   ///< the part of `of_each` that is lost by shortening operands
  double cut;           ///< the most that a narrow adder loses of one product, as a share of its partial sum
  double run;           ///< the products that it sums before they move to f32
  bool in_integers;
  bool in_f16;

  /// A step whose products are all 0 loses nothing, so a row has no more lossy steps than nonzeros. Losses compound,
  /// so a share of the steps loses no more than that share.
  Summing for_row(double nonzeros) const {
    Summing own = *this;
    own.products = nonzeros;
    if (nonzeros + 1 < f32_steps) own.in_f32 *= (nonzeros + 1) / f32_steps;
    if (nonzeros < narrow_steps) {
      const double share = nonzeros / narrow_steps;
      own.of_peak *= share;
      own.drift *= share;
      own.noise *= sqrt(share);
    }
    return own;
  }

  Allowance allowance(const Sums& sums) const {
    const double result = fabs(sums.value);
    // No product loses more than itself.
    const double worst = fmin((in_f32 + of_peak) * sums.peak() + of_each * sums.magnitudes, sums.magnitudes);
    // Every product is cut toward zero, so losses pile up only as far as one sign prevails.
    const double lean = result > 0 ? drift * result / sums.magnitudes : 0;
    const double usual = (in_f32 + noise) * sums.likely_peak() + result * lean / (1 + lean);
    return {worst + underflow, fmin(usual, worst) + underflow};
  }
};

}  // namespace sievemm::verifier
