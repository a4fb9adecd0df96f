// From the order of a checkpoint's rows to that of a gated product.
#include <vector>

#include "core/fail.hpp"
#include "core/view.hpp"
#include "cuda/passes/strided_copy.hpp"
#include "sievemm/experts.hpp"
#include "sievemm/forms.hpp"
#include "sievemm/memory.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm {
namespace {

/// Takes the rows of the first half and of the second in turn.
Tensor interleaved_rows(const TensorView& matrix, Stream stream) {
  const std::int64_t half = matrix.shape[0] / 2;
  const std::int64_t columns = matrix.shape[1];
  const Shape& strides = matrix.strides;
  if (!matrix.device.is_cuda()) {
    const Tensor rows =
        copy_to({matrix.data, matrix.dtype, {half, 2, columns}, {strides[0], half * strides[0], strides[1]}}, cpu());
    return Tensor({rows.data, rows.dtype, matrix.shape}, rows.owner);
  }
  Tensor rows = empty(matrix.dtype, matrix.shape, matrix.device);
  const int bytes = bit_width(matrix.dtype) / 8;
  const gpu::StridedCopy copy_rows(matrix.device, bytes);
  for (const std::int64_t second : {0, 1}) {
    copy_rows({matrix.as<char>() + second * half * strides[0] * bytes, strides[0], strides[1]}, half, columns,
              rows.as<char>() + second * columns * bytes, 2 * columns, stream);
  }
  synchronize(matrix.device, stream);
  return rows;
}

Matrix gates_and_ups_in_turn(const Matrix& matrix, Stream stream) {
  if (is_quantized(matrix)) return interleaved_halves(matrix);
  if (bit_width(matrix.dtype()) < 16) {
    refuse("gate_up is {}, but it must be f16, bf16 or f32. For 8 bits or fewer, quantise it.", name(matrix.dtype()));
  }
  const auto* dense = std::get_if<DenseForm>(&matrix.form());
  return Matrix(interleaved_rows(dense != nullptr ? dense->values : ConstTensor(to_dense(matrix)), stream));
}

ConstTensor bias_in_turn(const TensorView& bias, const Shape& shape, Stream stream) {
  require_well_formed(bias, "gate_up's bias");
  if (bias.shape != shape) {
    refuse("gate_up's bias is {}, but it must be {}: a row for each expert.", to_string(bias.shape), to_string(shape));
  }
  const Tensor rows = interleaved_rows(bias.transposed(), stream);
  return ConstTensor(rows.transposed(), rows.owner);
}

}  // namespace

Experts Experts::from_weights(std::span<const Matrix> gate_up, std::span<const Matrix> down,
                              const WeightOptions& options, AnyActivation activation, ExpertBiases biases) {
  const Weight packed_down(down, options);
  const std::int64_t rows = 2 * packed_down.columns();
  std::vector<Matrix> matrices;
  matrices.reserve(gate_up.size());
  for (const Matrix& matrix : gate_up) {
    matrices.push_back(rows > 0 && matrix.rows() == rows ? gates_and_ups_in_turn(matrix, options.stream) : matrix);
  }
  const Weight packed(matrices, options);
  if (biases.gate_up && rows > 0 && packed.rows() == rows) {
    biases.gate_up = bias_in_turn(*biases.gate_up, {std::ssize(gate_up), rows}, options.stream);
  }
  return {packed, packed_down, activation, std::move(biases)};
}

}  // namespace sievemm
