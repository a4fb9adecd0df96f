#include "sievemm/statistics.hpp"

#include "core/parallel.hpp"
#include "sievemm/quantize.hpp"
#include "sparsity/nonzeros.hpp"
#include "sparsity/survey.hpp"

namespace sievemm {

Statistics statistics(const Matrix& matrix) {
  if (is_quantized(matrix)) {  // a survey needs no memory for the whole pattern
    const Survey survey = survey_on_host(matrix, Pattern::two_of_four, RowMask::kWordBits);
    return {matrix.rows() * matrix.columns(), survey.nonzeros, survey.violating_tiles == 0};
  }
  return with_nonzeros(matrix, [&](const auto& nonzeros) {
    const std::int64_t rows = matrix.columns() > 0 ? matrix.rows() : 0;
    std::int64_t count = 0;
    bool violating = false;
#pragma omp parallel for schedule(dynamic, nonzeros.rows_at_once()) reduction(+ : count) reduction(| : violating) \
    num_threads(team_if(nonzeros.is_large()))
    for (std::int64_t row = 0; row < rows; ++row) {
      nonzeros.masks_in_row(row, [&](const RowMask& mask) {
        count += mask.nonzeros;
        violating =
            violating || count_violating_groups(nonzeros.level(), mask.words, mask.columns, Pattern::two_of_four) > 0;
      });
    }
    return Statistics{.elements = rows * matrix.columns(), .nonzeros = count, .is_2_4 = !violating};
  });
}

Statistics tensor_statistics(const TensorView& tensor) {
  const ConstTensor values = contiguous(ConstTensor(tensor));
  const std::int64_t columns = values.rank() > 0 ? values.shape.back() : 1;
  return statistics(TensorView(values.data, values.dtype, {columns > 0 ? values.size() / columns : 0, columns}));
}

}  // namespace sievemm
