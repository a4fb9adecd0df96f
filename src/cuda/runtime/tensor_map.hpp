#pragma once

#include <cstdint>

#include "core/view.hpp"
#include "cuda/device/arguments.hpp"

namespace sievemm::gpu {

/// Rows that TMA reads start at multiples of this many bytes.
constexpr std::int64_t kMapAlignment = 16;

/// Whether a tensor map can describe this matrix.
bool is_mappable(Strided<const void> matrix, int element_bytes, std::int64_t rows);

/// A map of a mappable matrix, in boxes of `box_rows` by 128 bytes that arrive swizzled for wgmma. The calling thread
/// must have a GPU's context current.
kernels::TensorMap map_in_atoms(Strided<const void> matrix, int element_bytes, std::int64_t rows, std::int64_t columns,
                                int box_rows);

}  // namespace sievemm::gpu
