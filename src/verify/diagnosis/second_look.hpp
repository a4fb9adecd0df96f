// What the operands add to a verdict: the cause that fits the errors, and whether that makes the result wrong.
#pragma once

#include "verify/diagnosis/evidence.hpp"

namespace sievemm::verifier {

/// Whether a second look can't change the verdict.
bool is_final(const FirstLook& first);

/// The product is kept on the host.
Examination second_look(const Product& product, const Inputs& inputs, const TensorView& y, const FirstLook& first);

}  // namespace sievemm::verifier
