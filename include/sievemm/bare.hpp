// 2:4 weights in a bare buffer on a GPU, for engines that own their memory and can't wait for the GPU. It has no
// header, so its size follows from the type and the shape, packing is only queued, and one Plan serves any such buffer.
#pragma once

#include <cstdint>

#include "sievemm/tensor.hpp"
#include "sievemm/weight.hpp"

namespace sievemm {

/// What a Plan must be told of a bare buffer. Each run then names one, in RunOptions::bare.
struct BareWeight {
  DType dtype = DType::f16;  ///< f16, bf16, e4m3, e5m2, s8, or f32 with Precision::tf32
  Shape shape = {};          ///< [m, k] or [batch, m, k], with no size of 0
  Device device = cuda();
  Precision precision = Precision::standard;
  bool is_shared = false;  ///< the buffer holds one matrix, which serves the whole batch

  /// The buffer's size. A batch's matrices follow each other. If m is a multiple of 16 and a row one of 32 bytes, each
  /// starts with its m·k/2 kept values, in an order of their own.
  std::int64_t bytes() const;
};

/// Queues the packing of `w`, with any strides, into u8 [BareWeight::bytes()] on the same GPU, aligned to 16 bytes. The
/// bytes may be copied, but only this version reads them. Nothing waits to check the pattern, which is 1:2 in f32: a
/// row that violates it gives NaN in every product, and in s8 the kernel fails an assertion. A run on
/// bytes that were not packed here fails on the GPU too.
void pack_bare(const TensorView& w, const MutableTensorView& buffer, Stream stream = nullptr);

}  // namespace sievemm
