// The CPU's layout for quantised weights. micro_kernel.hpp has the order of the codes in a step.
//
// The columns are sorted by their group, and each group is padded to whole steps, where X is given zeros. So an index
// of groups costs only a reordering of X. Scales and zero points keep their stored types, and lie panel by panel.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/kernels/micro_kernel.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm::cpu_backend {

struct CodePanels {
  static constexpr std::int32_t kPadding = -1;

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t nonzeros = 0;
  /// As the source's, but for its codes, scales and zero points, which are in this layout: [panels][steps], and
  /// [panels][groups][scale_rows].
  QuantizedForm form;
  int scale_rows = kCodeRows;                  ///< 1 if the rows of a panel share their scales
  std::vector<std::int64_t> first_steps = {};  ///< of each group, and their end
  std::vector<std::int32_t> order = {};        ///< the source of each column; empty if only the end is padded
  /// Whether each scale, with the matrix's, keeps all its bits in f32 and leaves every weight in range.
  bool suits_f32 = true;

  std::int64_t count() const;
  std::int64_t groups() const { return std::ssize(first_steps) - 1; }
  std::int64_t padded_columns() const { return first_steps.back() * kStepColumns; }
  std::int64_t step_bytes() const;
  std::int64_t bytes() const;
  const char* codes_at(std::int64_t panel, std::int64_t step) const;
  /// Into the scales and the zero points, for the panel's first row.
  std::int64_t index_of(std::int64_t panel, std::int64_t group) const {
    return (panel * groups() + group) * scale_rows;
  }
};

/// For a quantised matrix that is no stack.
CodePanels pack_codes(const Matrix& matrix);

/// The same matrix again, in memory of its own.
Matrix unpack_codes(const CodePanels& w);

CodePanels clone_codes(CodePanels w);

}  // namespace sievemm::cpu_backend
