#pragma once

#include "sievemm/tensor.hpp"

namespace sievemm::bench {

/// Breaks the pattern in this share of a row-major matrix's tiles of 64 rows by 128 bytes, picked at random: in each,
/// one group of four becomes all nonzeros. The CPU and a GPU pick the same.
void add_strays(const MutableTensorView& matrix, double share);

}  // namespace sievemm::bench
