// CSR with 32-bit indices in one block of memory, so that a cold copy of it is one tensor:
//
//   | row offsets [rows + 1] | columns [entries] | values [entries] |     each part starts at a multiple of 256 bytes
#pragma once

#include <cstdint>

#include "sievemm/matrix.hpp"

namespace sievemm::peers {

/// Where the parts start, in bytes.
struct CsrBlock {
  CsrBlock(std::int64_t rows, std::int64_t entry_count);
  /// Of a block on any device.
  static CsrBlock of(const Tensor& block, std::int64_t rows);

  std::int64_t entries;
  std::int64_t columns;
  std::int64_t values;
};

/// In host memory. Throws SystemError for a matrix with no nonzeros, or too many for the indices.
Tensor csr_block(const Matrix& matrix);

}  // namespace sievemm::peers
