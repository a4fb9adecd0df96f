#pragma once

#include <memory>

#include "core/backend.hpp"
#include "cuda/bitmap_packer.hpp"
#include "plan/problem.hpp"

namespace sievemm::gpu {

/// A 16-bit matrix in a GPU's memory, in the layout of kernels/bitmap_tile.hpp.
class BitmapWeight final : public PackedWeight {
 public:
  /// Returns when the memory is written, because kernels read it without waiting for the launch ahead of them.
  BitmapWeight(const Matrix& matrix, Device device, const WeightOptions& options);

  std::int64_t nonzeros() const override { return packed_.index->nonzeros; }
  std::int64_t bytes() const override { return packed_.index->bytes(); }
  std::unique_ptr<PackedWeight> clone() const override;
  std::unique_ptr<PlannedKernel> plan(const PlanOptions& options) const override;

  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  kernels::BitmapMatrix matrix() const { return packed_.index->matrix_at(packed_.memory.get()); }
  plan::Problem problem(std::int64_t tokens) const;

 private:
  /// Moves the packed matrix from where it is into new memory on our device.
  void copy_from(Device source, Stream stream);

  DType dtype_;
  Device device_;
  Allocator allocator_;
  PackedBitmap packed_;
};

}  // namespace sievemm::gpu
