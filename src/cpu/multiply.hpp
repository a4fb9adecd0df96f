#pragma once

#include "core/product.hpp"
#include "cpu/micro_kernel.hpp"
#include "cpu/panels.hpp"

namespace sievemm::cpu_backend {

/// Runs the product on up to `most_threads` threads. It takes its scratch memory from the heap.
void multiply(const Panels& w, const Product& product, const MicroKernels& kernels, int most_threads);

}  // namespace sievemm::cpu_backend
