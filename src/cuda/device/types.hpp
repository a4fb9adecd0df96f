#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels {

/// The element types that kernels read and write. As an operand of the tensor cores, f32 is tf32. Only scales are e8m0.
enum class Type : u8 { f16, bf16, f32, e4m3, e5m2, s8, s32, e8m0 };

constexpr int bytes_of(Type type) {
  if (type == Type::f16 || type == Type::bf16) return 2;
  return type == Type::f32 || type == Type::s32 ? 4 : 1;
}

/// Y's most common type, for an X of this one.
constexpr Type usual_y_type(Type x) {
  if (x == Type::s8) return Type::s32;
  return x == Type::f16 ? Type::f16 : Type::bf16;
}

constexpr bool is_fp8(Type type) { return type == Type::e4m3 || type == Type::e5m2; }

}  // namespace sievemm::kernels
