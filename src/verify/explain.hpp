#pragma once

#include <string>

#include "sievemm/tensor.hpp"
#include "verify/tally.hpp"

namespace sievemm::verifier {

/// One sentence on why the worst element's error is or is not rounding. Each output is a sum of `k` products.
std::string explain(const Tally& tally, const TensorView& y, std::int64_t k);

}  // namespace sievemm::verifier
