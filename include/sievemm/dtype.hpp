#pragma once

#include <cstdint>
#include <string_view>

namespace sievemm {

/// An element type: every type that a safetensors file can hold. Types narrower than a byte are stored lowest bit
/// first.
enum class DType : std::uint8_t {
  f16,
  bf16,
  f32,
  f64,
  e4m3,
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  e2m1,
  e2m3,
  e3m2,
  s8,
  s16,
  s32,
  s64,
  u8,
  u16,
  u32,
  u64,
  boolean,
  e8m0,  ///< only passes through
  c64,   ///< only passes through
};

/// The spelling of `--dtype` and of JSON reports.
std::string_view name(DType dtype);

/// The inverse of name(), in any letter case. Also takes NumPy's and PyTorch's names, such as "float16".
DType parse_dtype(std::string_view text);

int bit_width(DType dtype);

/// The bytes that `count` elements fill, rounded up to a whole one.
std::int64_t byte_size(DType dtype, std::int64_t count);

}  // namespace sievemm
