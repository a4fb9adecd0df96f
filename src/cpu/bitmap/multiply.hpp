// Products by panels, on up to `most_threads` threads. They take their scratch memory from the heap.
#pragma once

#include "core/product.hpp"
#include "cpu/bitmap/panels.hpp"
#include "cpu/kernels/micro_kernel.hpp"

namespace sievemm::cpu_backend {

/// The methods stream and panel.
void multiply_by_columns(const Panels& w, const Product& product, const MicroKernels& kernels, int most_threads);

/// The method skip.
void multiply_by_rows(const Panels& w, const Product& product, const MicroKernels& kernels, int most_threads);

}  // namespace sievemm::cpu_backend
