#pragma once

#include <cstdint>
#include <string_view>

#include "core/vector_level.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm {

/// Matrix::read_row for a caller that has checked the place, and chosen the level for its whole job.
void read_row(VectorLevel level, const Matrix& matrix, std::int64_t row, std::int64_t first, std::int64_t count,
              void* out);

/// Refuses a part of a stored form unless it has this type and shape, and is contiguous and on the host.
void require_part(const TensorView& part, std::string_view what, DType dtype, const Shape& shape);

}  // namespace sievemm
