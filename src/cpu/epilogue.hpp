#pragma once

#include "core/product.hpp"
#include "cpu/operands.hpp"

namespace sievemm::cpu_backend {

/// Takes one panel's sums, f32 [tokens][32], through the product's terms and into Y. It overwrites them. The
/// rows start at an even one.
void run_epilogue(const Product& product, Range tokens, Range rows, float* sums);

}  // namespace sievemm::cpu_backend
