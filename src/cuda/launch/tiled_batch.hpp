#pragma once

#include <memory>
#include <span>

#include "cuda/launch/tiled_weight.hpp"

namespace sievemm::gpu {

/// Matrices that one launch can multiply, and the table on the GPU by which its blocks find them. The caller keeps them
/// alive.
class TiledBatch {
 public:
  /// Null unless one grouped kernel takes them all. It returns when the table is written.
  static std::shared_ptr<const TiledBatch> of(std::span<const std::shared_ptr<const PackedWeight>> matrices);

  /// The options' tokens are the most that one matrix is expected to get, and they name no shape. The kernel takes a
  /// Product with Groups.
  std::unique_ptr<PlannedKernel> plan(const PlanOptions& options, std::int64_t all_tokens) const;
  plan::Problem problem(std::int64_t tokens, std::int64_t all_tokens, DType x_dtype) const;

  const TiledWeight& first() const { return *first_; }
  bool sorts_columns() const { return sorts_columns_; }
  const void* table_from(std::int64_t matrix) const { return table_.as<char>() + matrix * table_.shape[1]; }

 private:
  explicit TiledBatch(std::span<const TiledWeight* const> matrices);

  const TiledWeight* first_;
  std::int64_t mean_bytes_ = 0;
  bool sorts_columns_ = false;
  Tensor table_;  // a row of bytes for each matrix
};

}  // namespace sievemm::gpu
