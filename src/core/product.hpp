#pragma once

#include <cstdint>
#include <type_traits>

#include "core/epilogue.hpp"
#include "core/view.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm {

/// How the matrices of a batch share out a product's tokens: each takes those that follow the last one's.
struct Groups {
  std::int64_t first = 0;  ///< in the batch
  std::int64_t count = 1;
  const std::int32_t* ends = nullptr;  ///< on the weight's device, and unchecked. Without them, all take as many
  bool share_x = false;                ///< without `ends`: X has only one matrix's tokens, and all read those
  bool ends_are_ready = false;         ///< as in kernels::Groups
  /// The launch ahead frees its SMs one by one, and the first would get two of this one's blocks.
  bool behind_whole_sms = false;
  std::int64_t spare_tokens = 0;  ///< rows behind X's that may be read, which is faster than stopping at its end
  /// Elements by which a matrix's part of Y, and of C, starts later than the last one's next token would.
  std::int64_t y_skip = 0;
  std::int64_t c_skip = 0;
};

template <class Void>
void move_by(Void*& pointer, DType dtype, std::int64_t elements) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  pointer = static_cast<Byte*>(pointer) + elements * byte_size(dtype, 1);
}

/// The operands of one 2-D product, as a back end gets them: checked against the weight and the plan, on the weight's
/// device, with at least one token and one row.
struct Product {
  std::int64_t tokens = 0;
  Strided<const void> x;
  DType x_dtype = DType::f16;
  Strided<void> y;
  DType y_dtype = DType::f32;
  const void* bias = nullptr;  ///< null without one
  std::int64_t bias_stride = 1;
  std::int64_t bias_matrix_stride = 0;
  DType bias_dtype = DType::f32;  ///< f16, bf16 or f32
  Strided<const void> c = {};     ///< null if it is not to be read; it may be Y
  DType c_dtype = DType::f32;     ///< any type that a Y can have
  epilogue::Terms terms = {};
  /// There is no bias, and no term changes a sum. An s32 Y then gets the sums without passing through f32.
  bool sums_are_final = false;
  Groups groups = {};                 ///< only for a kernel that was planned for a batch
  const void* bare_buffer = nullptr;  ///< only for a kernel that was planned for one

  /// Has the terms of rows start with those of a later matrix.
  void skip_matrices(std::int64_t count) {
    move_by(bias, bias_dtype, count * bias_matrix_stride);
    terms.w_scale.values += count * terms.w_scale.matrix_stride;
    terms.beta.values += count * terms.beta.matrix_stride;
  }
};

}  // namespace sievemm
