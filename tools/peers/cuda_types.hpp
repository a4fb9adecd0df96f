// NVIDIA's numbers for element types. tests/peers/declarations_test.cpp checks them against library_types.h.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/fail.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm::peers {

inline int cuda_type(DType dtype) {
  switch (dtype) {
    case DType::f32: return 0;
    case DType::f16: return 2;
    case DType::s8: return 3;
    case DType::s32: return 10;
    case DType::bf16: return 14;
    case DType::e4m3: return 28;
    case DType::e5m2: return 29;
    default: fail("The benchmark does not run NVIDIA's libraries in {}.", name(dtype));
  }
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
