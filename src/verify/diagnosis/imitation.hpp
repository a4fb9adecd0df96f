// A bound says what a shortcut can lose on any data. What it does lose on this data is far less, and is found by
// trying.
#pragma once

#include "verify/diagnosis/evidence.hpp"

namespace sievemm::verifier {

/// A way to sum that loses more than f32 does.
struct Imitation {
  Precision precision = Precision::standard;
  int f16_step = 0;  ///< the columns after which the sum is rounded to f16; 0 for never
  int parts = 0;     ///< of k, each of which is added to a total in Y's type; 0 for none
};

struct Resemblance {
  double ratio;          ///< Y's errors over those that the imitation leaves in the same elements, as root mean squares
  double scatter;        ///< the same for what the best factor or offset leaves of each
  bool is_more_uniform;  ///< one factor or offset fits Y's errors far better than it fits the imitation's
};

Resemblance compare_with(const Evidence& evidence, const Imitation& imitation);

// These imitate the least accurate adder that is allowed, with no shortcut, summing along k.

/// Whether Y's errors in the region of the bad ones are no larger than the adder's.
bool is_like_an_adder(const Evidence& evidence);
/// The bad elements' errors, less all that rounding to Y's type can add, over the adder's. 0 if a shortcut is allowed.
double excess_over_adder(const Evidence& evidence);

}  // namespace sievemm::verifier
