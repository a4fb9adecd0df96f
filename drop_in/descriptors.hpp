// What a program says of its matrices and of their product. Where sievemm could do more, the rules are still those of
// NVIDIA's library on an H100, so that a program takes the same path on both.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "calls.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm::sparse_lt {

struct MatrixDescriptor {
  static constexpr std::uint64_t kTag = 0x5133'0002'9e37'79b9;
  static constexpr std::string_view kName = "The matrix descriptor";

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;  ///< elements from one line to the next
  DType dtype;
  bool is_row_major;
  bool is_structured;
  int batch = 1;
  std::int64_t batch_stride = elements();

  std::int64_t elements() const { return leading * (is_row_major ? rows : columns); }

  /// The same memory.
  MatrixDescriptor transposed() const {
    return {columns, rows, leading, dtype, !is_row_major, is_structured, batch, batch_stride};
  }
  /// A or B with k along its rows, as sievemm has W and X. `op` is the program's.
  MatrixDescriptor along_k(bool is_a, int op) const;

  /// [batch, rows, columns]. Refuses a pointer that is null, or not aligned to 16 bytes.
  MutableTensorView view(const void* data, Device device, std::string_view what) const;
};

/// D = activation(alpha · op(A) · op(B) + beta · C + bias), restated as Y = X · Wᵀ with the structured factor for W.
struct ProductDescriptor {
  static constexpr std::uint64_t kTag = 0x5133'0003'9e37'79b9;
  static constexpr std::string_view kName = "The matmul descriptor";
  static constexpr int kScales = kFirstScale - kFirstScaleMode;

  bool a_is_w;
  MatrixDescriptor w;
  MatrixDescriptor x;
  MatrixDescriptor c;
  MatrixDescriptor y;
  std::array<const Opaque*, 4> sources;  ///< the program's structs of those four

  // The attributes.
  int relu = 0;
  float relu_bound = std::numeric_limits<float>::max();
  float relu_threshold = 0;
  int gelu = 0;
  float gelu_scale = 1;
  int alpha_vector = 0;
  int beta_vector = 0;
  std::int64_t bias_stride = 0;
  const void* bias = nullptr;
  const void* sparse_matrix = nullptr;  ///< a hint, of no use here
  std::array<int, kScales> scale_modes = {};
  std::array<const void*, kScales> scales = {};

  DType bias_dtype() const { return c.dtype == DType::s8 || c.dtype == DType::s32 ? DType::f32 : c.dtype; }

  /// With the batches that its matrices have now. As in NVIDIA's library, they may be set until the plan is made.
  ProductDescriptor with_latest_batches() const;
  void refuse_scales() const;
};

}  // namespace sievemm::sparse_lt
