// The hardware that may have summed a product, and what it loses.
#pragma once

#include <cstdint>
#include <string_view>

#include "sievemm/dtype.hpp"
#include "sievemm/verify.hpp"
#include "verify/sums.hpp"

namespace sievemm::verifier {

/// A tensor core aligns some products and the running sum to the largest of them, cuts off the low bits of each, adds
/// them, and cuts the result. That is one step.
struct Adder {
  double step_error = 0;  ///< the most that a step loses, as a share of its largest term or result
  int products = 1;       ///< in a step
  int bits = 0;           ///< the significant bits that it keeps
};

struct Unit {
  std::string_view manner;  ///< completes "summing k products ..."
  Adder accumulator;
  Adder narrow = {};         ///< what sums before the accumulator does, if anything
  int narrow_steps = 0;      ///< after which its sum moves to the accumulator; 0 for never
  int operand_bits = 0;      ///< the significant bits that operands are cut to; 0 for all
  int weight_bits = 0;       ///< those that a scale, and then its product with a code, are rounded to; 0 if W has none
  bool in_integers = false;  ///< nothing is lost
  bool in_f16 = false;       ///< the sum is rounded to f16, at worst after every product
};

/// The least accurate unit that is fair for these operands. A shortcut that does not apply to them allows nothing.
const Unit& unit_for(DType w, DType x, const VerifyOptions& options);

Summing summing_on(const Unit& unit, std::int64_t k, IntegerSizes sizes);

}  // namespace sievemm::verifier
