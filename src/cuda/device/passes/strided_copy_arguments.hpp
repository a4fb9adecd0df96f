#pragma once

#include "cuda/device/integers.hpp"

namespace sievemm::kernels {

struct StridedCopyArguments {
  static constexpr int kTile = 32;
  static constexpr int kThreads = 256;

  const void* source;
  i64 row_stride;
  i64 column_stride;
  i64 rows;
  i64 columns;
  void* destination;
  i64 pitch;
};

}  // namespace sievemm::kernels
