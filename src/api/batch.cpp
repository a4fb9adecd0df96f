#include "api/batch.hpp"

#include "api/transfer.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/view.hpp"
#include "sievemm/weight.hpp"

namespace sievemm {
namespace {

/// A view can't start inside a byte.
Tensor copy_of_matrix(const TensorView& batch, std::int64_t index) {
  Tensor matrix = zeros(batch.dtype, {batch.shape[1], batch.shape[2]});
  const int width = bit_width(batch.dtype);
  for (std::int64_t i = 0, count = matrix.size(); i < count; ++i) {
    store_bits(matrix.data, width, i, load_bits(batch.data, width, element_offset(batch, index * count + i)));
  }
  return matrix;
}

}  // namespace

std::vector<Matrix> matrices_of(const ConstTensor& tensor, Stream stream) {
  require_well_formed(tensor, "W");
  if (tensor.rank() == 2) return {Matrix(tensor)};
  if (tensor.rank() != 3) {
    refuse("W has 2 dimensions, or 3 as a batch, and this tensor ({}) has {}. Reshape it to rows x columns.",
           to_string(tensor.shape), tensor.rank());
  }
  if (tensor.shape[0] > kMaxBatch) {
    refuse("W is {}, but a batch has at most {} matrices. Split it.", to_string(tensor.shape), kMaxBatch);
  }
  const std::int64_t stride_bits = tensor.size() > 0 ? tensor.strides[0] * bit_width(tensor.dtype) : 0;
  const bool copies = stride_bits % 8 != 0 && tensor.device.is_cuda();
  const ConstTensor source = copies ? ConstTensor(copy_with_strides(tensor, cpu(), stream)) : tensor;
  std::vector<Matrix> matrices;
  for (std::int64_t i = 0; i < source.shape[0]; ++i) {
    if (i * stride_bits % 8 != 0) {
      matrices.emplace_back(copy_of_matrix(source, i));
      continue;
    }
    const TensorView matrix(source.as<char>() + i * stride_bits / 8, source.dtype, {source.shape[1], source.shape[2]},
                            {source.strides[1], source.strides[2]}, source.device);
    matrices.emplace_back(ConstTensor(matrix, source.owner));
  }
  return matrices;
}

}  // namespace sievemm
