// The CPU's bitmap layout. W is cut into panels of 32 rows, and a panel is stored column by column, so that a column
// expands straight into the vectors that a kernel multiplies by one element of X. With 4 rows in place of 32:
//
//     a . d      masks    0101 0000 1011      one a column, row 0 in the lowest bit
//     . . e      values   a c  d e f          the nonzeros, in W's type
//     c . .
//     . . f
//
// Rows past the matrix's last are zeros. Every instruction set and token count reads this one layout.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/kernels/micro_kernel.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/pattern.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm::cpu_backend {

struct Panels {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Tensor masks;                      ///< u32 [panels, columns]
  Tensor values;                     ///< the nonzeros, then kValuePadding bytes
  std::vector<std::int64_t> starts;  ///< [panels + 1]: the nonzeros before each panel

  std::int64_t count() const { return std::ssize(starts) - 1; }
  DType dtype() const { return values.dtype; }

  /// The bytes of masks and values in the panels before this one.
  std::int64_t bytes_before(std::int64_t panel) const {
    return byte_size(masks.dtype, panel * columns) + byte_size(dtype(), starts[panel]);
  }

  PanelCursor begin(std::int64_t panel) const {
    return {masks.as<ColumnMask>() + panel * columns, values.as<char>() + byte_size(dtype(), starts[panel])};
  }
};

/// All that the Panels of such a matrix hold.
std::int64_t panel_bytes(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t nonzeros);

/// Packs a host matrix of an operand type. Refuses one whose masks alone would crowd out memory.
Panels pack_panels(const Matrix& matrix);

/// The same, but it gives up at the first group that breaks the pattern.
std::optional<Panels> pack_panels(const Matrix& matrix, Pattern pattern);

/// Writes every element to row-major memory without gaps.
void expand_panels(const Panels& w, void* dense);

}  // namespace sievemm::cpu_backend
