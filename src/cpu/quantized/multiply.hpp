#pragma once

#include "core/product.hpp"
#include "cpu/quantized/code_panels.hpp"

namespace sievemm::cpu_backend {

/// On up to `max_threads` threads. As with any panel, each sum is one chain in the order of the packed columns, so its
/// bits depend on neither the threads nor the other tokens.
void multiply_codes(const CodePanels& w, const Product& product, const InstructionSet& isa, int max_threads);

}  // namespace sievemm::cpu_backend
