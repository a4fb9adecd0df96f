#pragma once

#include <cstdint>

#include "sievemm/matrix.hpp"

namespace sievemm {

/// +0 and -0 are zeros, whether they are stored or left out. NaN is a nonzero.
struct Statistics {
  std::int64_t elements = 0;
  std::int64_t nonzeros = 0;
  /// No aligned group of four along a row holds more than two nonzeros. A last, short group is padded with zeros.
  bool is_2_4 = true;

  /// The share of zeros; 0 without elements.
  double sparsity() const {
    return elements == 0 ? 0 : static_cast<double>(elements - nonzeros) / static_cast<double>(elements);
  }
};

/// For a host matrix. It takes time in proportion to what is stored.
Statistics statistics(const Matrix& matrix);

/// For a host tensor of any rank, whose rows run along its last dimension.
Statistics tensor_statistics(const TensorView& tensor);

}  // namespace sievemm
