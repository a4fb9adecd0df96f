#pragma once

#include <cstdint>

#include "core/product.hpp"
#include "cuda/device/arguments.hpp"

namespace sievemm::gpu {

kernels::StridedMatrix matrix_of(Strided<const void> matrix, DType dtype, std::int64_t matrix_skip = 0);

/// A product's Y and epilogue, as every kernel takes them.
kernels::Output output_of(const Product& product, std::int64_t rows);

}  // namespace sievemm::gpu
