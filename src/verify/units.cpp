#include "verify/units.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "verify/operation.hpp"

namespace sievemm::verifier {
namespace {

// The first two are Ampere's, which lose more than Hopper's or a CPU's. docs/internals/accuracy.md has the source.
constexpr Adder kF32Adder{.step_error = 6.6e-7, .products = 8, .bits = 24};
constexpr Adder kTf32Adder{.step_error = 4.2e-7, .products = 4, .bits = 24};
constexpr Adder kFp8Adder{.step_error = 4.2e-3, .products = 32, .bits = 14};
constexpr Adder kF16Adder{.step_error = 0x1p-11, .products = 1, .bits = 11};

constexpr Unit kF16{.manner = "in f16", .accumulator = kF32Adder, .narrow = kF16Adder, .in_f16 = true};
constexpr Unit kF32{.manner = "in f32", .accumulator = kF32Adder};
constexpr Unit kTf32{.manner = "as tf32", .accumulator = kTf32Adder, .operand_bits = 11};
constexpr Unit kFp8{.manner = "on fp8 tensor cores", .accumulator = kF32Adder, .narrow = kFp8Adder, .narrow_steps = 4};
constexpr Unit kFastFp8{.manner = "with fast accumulation", .accumulator = kF32Adder, .narrow = kFp8Adder};
constexpr Unit kScaledInF16{.manner = "with weights scaled in f16", .accumulator = kF32Adder, .weight_bits = 11};
constexpr Unit kScaledInBf16{.manner = "with weights scaled in bf16", .accumulator = kF32Adder, .weight_bits = 8};
constexpr Unit kScaledInF32{.manner = "with weights scaled in f32", .accumulator = kF32Adder, .weight_bits = 24};
constexpr Unit kS8{.manner = "in s32", .accumulator = {}, .in_integers = true};

double growth(const Adder& adder, std::int64_t steps) {
  return std::expm1(static_cast<double>(steps) * std::log1p(adder.step_error));
}

double power_of_two(int exponent) { return std::ldexp(1.0, exponent); }

double exact_below(const Unit& unit, std::int64_t k, IntegerSizes sizes) {
  if (unit.in_integers) return infinity();
  if (unit.weight_bits > 0) return 0;  // a whole weight may come from a scale that is not exact
  const double largest = std::max(sizes.w, sizes.x);
  if (!is_finite(largest) || (unit.operand_bits > 0 && largest > power_of_two(unit.operand_bits))) return 0;
  if (unit.narrow.bits == 0) return power_of_two(unit.accumulator.bits);
  // A 2:4 step spans twice as many columns as it has products.
  const std::int64_t run = std::int64_t{2} * unit.narrow.products * unit.narrow_steps;
  const double run_peak = double{sizes.w} * sizes.x * static_cast<double>(std::min(run, k));
  const bool every_run_fits = run > 0 && run_peak < power_of_two(unit.narrow.bits);
  return power_of_two(every_run_fits ? unit.accumulator.bits : unit.narrow.bits);
}

/// Rounding to nearest errs both ways, until the sum is so large that products of one sign no longer move it.
void add_f16_losses(Summing& summing, std::int64_t k) {
  constexpr double kLargestF16 = 65504;
  constexpr double kSmallestF16 = 0x1p-24;
  const auto products = static_cast<double>(k);
  summing.narrow_steps = products;
  summing.of_each = kF16Adder.step_error;
  summing.of_peak = std::fmin(growth(kF16Adder, k), products);  // kept finite; the bound stops at Σ|x·w| anyway
  // Products below this share of their mean are lost whole, and they are as few as they are small.
  const double lost_below = products * kF16Adder.step_error;
  summing.drift = lost_below * std::min(1.0, lost_below);
  summing.noise = 2 * std::sqrt(products) * kF16Adder.step_error;
  summing.underflow = products * kSmallestF16;
  summing.largest = kLargestF16;
}

}  // namespace

const Unit& unit_for(DType w, DType x, const VerifyOptions& options) {
  const Precision precision = options.precision;
  const auto is_narrow_float = [](DType dtype) { return element_format(dtype).is_float() && bit_width(dtype) <= 8; };
  if (w == DType::s8 && x == DType::s8) return kS8;
  if (options.shortcuts.f16_accumulation) return kF16;
  if (options.shortcuts.rounded_weights) {
    if (x == DType::f16) return kScaledInF16;
    return x == DType::bf16 ? kScaledInBf16 : kScaledInF32;
  }
  if (is_narrow_float(w) && is_narrow_float(x)) return precision == Precision::fast_accumulation ? kFastFp8 : kFp8;
  return precision == Precision::tf32 && (w == DType::f32 || x == DType::f32) ? kTf32 : kF32;
}

Summing summing_on(const Unit& unit, std::int64_t k, IntegerSizes sizes) {
  Summing summing{};
  summing.exact_below = exact_below(unit, k, sizes);
  summing.in_integers = unit.in_integers;
  summing.in_f16 = unit.in_f16;
  summing.largest = kLargestF32;
  summing.products = static_cast<double>(k);
  summing.cut = unit.narrow.step_error / unit.narrow.products;
  summing.run = unit.narrow_steps > 0 ? unit.narrow_steps * unit.narrow.products : summing.products;
  if (unit.in_integers) return summing;

  const std::int64_t f32_steps = ceil_div(k, unit.accumulator.products) + 1;  // the last joins split sums
  summing.f32_steps = static_cast<double>(f32_steps);
  summing.in_f32 = growth(unit.accumulator, f32_steps);
  summing.underflow = static_cast<double>(k) * kSmallestF32;
  const std::int64_t steps = ceil_div(k, unit.narrow.products);
  // A narrow adder's noise is fitted to the tests' model of it, with room for heavy tails.
  if (unit.in_f16) {
    add_f16_losses(summing, k);
  } else if (unit.operand_bits > 0) {
    summing.of_each = summing.of_operands = summing.noise = 2 * power_of_two(1 - unit.operand_bits);
  } else if (unit.weight_bits > 0) {
    // Two more roundings are to f32: of the matrix's scale, and of the weight that the reference takes.
    const double roundings = 2 * power_of_two(-unit.weight_bits) + 2 * power_of_two(-24);
    summing.of_each = summing.of_operands = summing.noise = std::expm1(roundings);
  } else if (unit.narrow_steps > 0) {
    summing.of_each = summing.drift = growth(unit.narrow, std::min<std::int64_t>(steps, unit.narrow_steps));
    summing.noise = summing.drift / 3;
  } else if (k > 0) {
    // Cutting never enlarges a sum, so its losses don't compound.
    summing.narrow_steps = static_cast<double>(steps);
    summing.of_peak = summing.drift = static_cast<double>(steps) * unit.narrow.step_error;
    summing.noise = summing.drift / std::sqrt(static_cast<double>(k));
  }
  return summing;
}

}  // namespace sievemm::verifier
