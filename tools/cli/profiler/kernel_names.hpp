// CUTLASS spells a kernel's types, orders and tile in its name, so a --kernels pattern for it says what to multiply:
//
//   cutlass_tensorop_f16_s16816gemm_f16_256x128_32x3_nt_align8        [D]  ...gemm  A  MxN  Kxstages  orders
//   cutlass3x_sm90_tensorop_gemm_f16_f16_f32_void_f16_128x128x64_2x1x1_0_tnn     A B sums C D  MxNxK  ...  orders
#pragma once

#include <string_view>

#include "cli/profiler/choice.hpp"

namespace sievemm::cli::profiler {

/// Of a pattern in lower case.
bool is_cutlass_name(std::string_view pattern);

/// Adds the flags that the choice's `kernels` spells, where they are not given already.
Choice with_kernel_name(Choice choice);

}  // namespace sievemm::cli::profiler
