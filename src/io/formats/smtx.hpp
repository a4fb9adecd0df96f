// The masks of the Deep Learning Matrix Collection. Three lines: "rows, columns, nonzeros", the rows + 1 offsets, and
// the column of each nonzero.
#pragma once

#include <string_view>

#include "sievemm/matrix.hpp"

namespace sievemm::io {

/// CSR, with every value an f32 one.
Matrix read_smtx(std::string_view text);

}  // namespace sievemm::io
