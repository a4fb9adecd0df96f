// Types and scalars as NVIDIA's libraries take them.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "core/fail.hpp"
#include "cuda_data_types.hpp"

namespace sievemm::peers {

inline int cuda_type(DType dtype) {
  const auto* known = std::ranges::find(kCudaTypes, dtype, &std::pair<DType, int>::first);
  if (known == kCudaTypes.end() || bit_width(dtype) < 8) {
    fail("The benchmark does not run NVIDIA's libraries in {}.", name(dtype));
  }
  return known->second;
}

/// The bits of alpha or beta in the type of the sums. Throws SystemError for a fraction where they are s32.
inline std::int32_t scalar_bits(float value, bool integer) {
  if (!integer) return std::bit_cast<std::int32_t>(value);
  if (value != std::trunc(value) || std::abs(value) >= 0x1p31F) {
    fail("With an s32 Y it takes alpha and beta as s32, and one is {}.", value);
  }
  return static_cast<std::int32_t>(value);
}

}  // namespace sievemm::peers
