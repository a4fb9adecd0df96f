#include "cuda/layouts/gather/rows.hpp"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "sievemm/memory.hpp"
#include "sparsity/nonzeros.hpp"

namespace sievemm::gpu {

GatherRows::GatherRows(const Matrix& matrix, Stream stream) : columns_(matrix.columns()) {
  if (columns_ == 0) {
    starts_.resize(matrix.rows() + 1);
  } else if (!matrix.device().is_cuda()) {
    append(matrix);
  } else {
    constexpr std::int64_t kElementsAtOnce = 1 << 25;
    const TensorView& all = std::get<DenseForm>(matrix.form()).values;
    const std::int64_t step = ceil_div(kElementsAtOnce, columns_);
    for (std::int64_t first = 0; first < matrix.rows(); first += step) {
      const TensorView some{all.as<std::uint16_t>() + first * all.strides[0],
                            all.dtype,
                            {std::min(step, matrix.rows() - first), columns_},
                            all.strides,
                            all.device};
      append(copy_to(some, cpu(), stream));
    }
  }
}

void GatherRows::append(const Matrix& matrix) {
  const Nonzeros<Elements<16>> source(matrix);
  const std::int64_t first = rows();
  starts_.resize(first + matrix.rows() + 1);
#pragma omp parallel for schedule(dynamic, 64) num_threads(team_if(source.is_large()))
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    std::int64_t count = 0;
    source.in_row(row, [&](std::int64_t, std::uint16_t) { ++count; });
    starts_[first + row + 1] = count;
  }
  std::partial_sum(starts_.begin() + first, starts_.end(), starts_.begin() + first);
  entries_.resize(nonzeros());
#pragma omp parallel for schedule(dynamic, 64) num_threads(team_if(source.is_large()))
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    Entry* next = entries_.data() + starts_[first + row];
    source.in_row(
        row, [&](std::int64_t column, std::uint16_t bits) { *next++ = {static_cast<std::uint32_t>(column), bits}; });
  }
}

}  // namespace sievemm::gpu
