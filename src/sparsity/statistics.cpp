#include "sievemm/statistics.hpp"

#include "sparsity/nonzeros.hpp"
#include "sparsity/rule.hpp"

namespace sievemm {

Statistics statistics(const Matrix& matrix) {
  return with_nonzeros(matrix, [&](const auto& nonzeros) {
    const std::int64_t rows = matrix.columns() > 0 ? matrix.rows() : 0;
    std::int64_t count = 0;
    bool crowded = false;
#pragma omp parallel for schedule(static, 16) reduction(+ : count) reduction(| : crowded) if (nonzeros.is_large())
    for (std::int64_t row = 0; row < rows; ++row) {
      nonzeros.masks_in_row(row, [&](std::int64_t, std::uint64_t mask) {
        count += std::popcount(mask);
        crowded |= pruning::crowded_groups<4>(mask) != 0;
      });
    }
    return Statistics{.elements = rows * matrix.columns(), .nonzeros = count, .is_2_4 = !crowded};
  });
}

Statistics tensor_statistics(const TensorView& tensor) {
  const ConstTensor values = contiguous(ConstTensor(tensor));
  const std::int64_t columns = values.rank() > 0 ? values.shape.back() : 1;
  return statistics(TensorView(values.data, values.dtype, {columns > 0 ? values.size() / columns : 0, columns}));
}

}  // namespace sievemm
