// Checks the operands of check() and prune() with a pattern, and hands them to the device that holds the matrix.
#include "cuda/passes/pattern.hpp"

#include "core/fail.hpp"
#include "core/placement.hpp"
#include "core/view.hpp"
#include "sievemm/memory.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/host_pattern.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm {
namespace {

bool is_empty(const Matrix& matrix) { return matrix.rows() == 0 || matrix.columns() == 0; }

/// Only the dense form can be on a GPU.
const TensorView& gpu_values(const Matrix& matrix) { return std::get<DenseForm>(matrix.form()).values; }

void require_readable(const Matrix& matrix) {
  require_numeric(matrix.dtype());
  if (matrix.device().is_cuda()) require_aligned(gpu_values(matrix), "The matrix");
}

/// Whether a contiguous `result` lies between the first and the last byte of `matrix`, without being that matrix.
bool overlaps_in_part(const TensorView& matrix, const TensorView& result) {
  if (matrix.data == result.data && matrix.contiguous()) return false;
  return extent_of(matrix).meets(extent_of(result));
}

void require_fitting(const Matrix& matrix, const TensorView& result) {
  require_well_formed(result, "The result");
  const Shape shape{matrix.rows(), matrix.columns()};
  if (result.dtype != matrix.dtype() || result.shape != shape || result.device != matrix.device()) {
    refuse("The result is {} {} on {}, but it must be like the matrix: {} {} on {}. Make it with empty().",
           to_string(result.shape), name(result.dtype), name(result.device), to_string(shape), name(matrix.dtype()),
           name(matrix.device()));
  }
  if (is_empty(matrix)) return;
  if (!result.contiguous()) {
    refuse("The result has the strides {}, but it must be row-major without gaps. Make it with empty().",
           to_string(result.strides));
  }
  require_aligned(result, "The result");
  const auto* dense = std::get_if<DenseForm>(&matrix.form());
  if (dense != nullptr && overlaps_in_part(dense->values, result)) {
    refuse("The result overlaps the matrix, which is still read while it is written. Give it memory of its own.");
  }
}

}  // namespace

PatternCheck check(const Matrix& matrix, Pattern pattern, Stream stream) {
  require_readable(matrix);
  if (is_empty(matrix)) return {pattern, 0, 0, {}};
  if (matrix.device().is_cuda()) return gpu::check_pattern(gpu_values(matrix), pattern, stream);
  return check_on_host(matrix, pattern);
}

void prune_into(const Matrix& matrix, const MutableTensorView& result, Pattern pattern, PruneMethod method,
                Stream stream) {
  require_elements(matrix);
  require_readable(matrix);
  require_fitting(matrix, result);
  if (is_empty(matrix)) return;
  if (matrix.device().is_cuda()) return gpu::prune_pattern(gpu_values(matrix), result, pattern, method, stream);
  prune_on_host(matrix, result, pattern, method);
}

Tensor prune(const Matrix& matrix, Pattern pattern, PruneMethod method, Stream stream) {
  require_readable(matrix);
  Tensor result = empty(matrix.dtype(), {matrix.rows(), matrix.columns()}, matrix.device());
  prune_into(matrix, result, pattern, method, stream);
  synchronize(matrix.device(), stream);
  return result;
}

}  // namespace sievemm
