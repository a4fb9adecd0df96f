// Between the library's element types and the kernels' few.
#pragma once

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "cuda/device/config.hpp"
#include "sievemm/weight.hpp"

namespace sievemm::gpu {

/// In the order of kernels::Type.
inline constexpr std::array kKernelTypes = {DType::f16,  DType::bf16, DType::f32, DType::e4m3,
                                            DType::e5m2, DType::s8,   DType::s32, DType::e8m0};

constexpr DType host_type(kernels::Type type) { return kKernelTypes.at(static_cast<std::size_t>(type)); }

/// Throws InputError unless it is one of kKernelTypes.
constexpr kernels::Type kernel_type(DType dtype) {
  const auto* found = std::ranges::find(kKernelTypes, dtype);
  if (found == kKernelTypes.end()) refuse("No GPU kernel takes {}. Convert the tensor to f32.", name(dtype));
  return static_cast<kernels::Type>(found - kKernelTypes.begin());
}

constexpr kernels::Operands kernel_operands(Layout layout, DType w, DType x, Precision precision,
                                            kernels::Quantization quantization = {}) {
  return {.layout = layout,
          .w = kernel_type(w),
          .x = kernel_type(x),
          .promotes = kernels::is_fp8(kernel_type(w)) && precision != Precision::fast_accumulation,
          .full_f32 = w == DType::f32 && precision != Precision::tf32,
          .quantization = quantization};
}

}  // namespace sievemm::gpu
