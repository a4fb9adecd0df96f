#pragma once

#include <cstdint>

#include "core/product.hpp"
#include "cpu/gather/bands.hpp"
#include "cpu/operands.hpp"

namespace sievemm::cpu_backend {

/// Share number `index` of `shares` runs of bands with about equally many bytes.
Range band_share(const Bands& w, std::int64_t index, std::int64_t shares);

/// Runs the product on up to `most_threads` threads. It takes its scratch memory from the heap.
void multiply(const Bands& w, const Product& product, const MicroKernels& kernels, int most_threads);

}  // namespace sievemm::cpu_backend
