// NVIDIA's numbers for element types. tests/peers/declarations_test.cpp checks them against library_types.h.
#pragma once

#include <array>
#include <utility>

#include "sievemm/dtype.hpp"

namespace sievemm {

inline constexpr auto kCudaTypes = std::to_array<std::pair<DType, int>>({{DType::f32, 0},
                                                                         {DType::f16, 2},
                                                                         {DType::s8, 3},
                                                                         {DType::s32, 10},
                                                                         {DType::bf16, 14},
                                                                         {DType::e4m3, 28},
                                                                         {DType::e5m2, 29},
                                                                         {DType::e2m1, 33}});

}  // namespace sievemm
