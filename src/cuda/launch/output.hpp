#pragma once

#include <cstdint>

#include "core/product.hpp"
#include "cuda/device/arguments.hpp"

namespace sievemm::gpu {

/// A product's Y and epilogue, as every kernel takes them.
kernels::Output output_of(const Product& product, std::int64_t rows);

}  // namespace sievemm::gpu
