#pragma once

#include <cstdint>

#include <algorithm>
#include "core/arithmetic.hpp"
#include "cuda/device/arguments.hpp"
#include "cuda/jit/kernel.hpp"

namespace sievemm::gpu {

/// Copies a 16-bit X with its columns in the order of a W that was sorted by its groups.
class ReorderColumns {
 public:
  /// Compiles; operator() only launches.
  ReorderColumns(Device device, bool pdl) : kernel_(device, source()), pdl_(pdl) {}

  static KernelSource source() {
    return {"cuda/device/passes/reorder_columns.cuh", "sievemm::kernels::reorder_columns"};
  }

  /// `pitch` counts elements from one row of `destination` to the next.
  void operator()(const kernels::StridedMatrix& x, const kernels::Groups& groups, const kernels::TiledMatrix& w,
                  void* destination, std::int64_t pitch, Stream stream) const {
    constexpr int kThreads = 256;
    constexpr std::int64_t kMaxBlocks = 1024;
    const std::int64_t count = groups.count;
    const LaunchShape shape{
        .grid = {ceil_div(w.columns, kThreads), std::min(ceil_div(groups.tokens, 4 * count), kMaxBlocks),
                 std::min(count, kMaxBlocks)},
        .threads = kThreads,
        .pdl = pdl_};
    kernel_.launch(shape, stream, x, groups, w, destination, pitch);
  }

 private:
  Kernel kernel_;
  bool pdl_;
};

}  // namespace sievemm::gpu
