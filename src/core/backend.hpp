// What a back end gives the public Weight and Plan. Both classes are immutable and used by many threads at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/product.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm {

class Archive;

class PlannedKernel {
 public:
  virtual ~PlannedKernel() = default;

  /// The product has at most the planned tokens, and the workspace is empty or large enough.
  virtual void run(const Product& product, Workspace workspace, Stream stream) const = 0;
  virtual std::size_t workspace_bytes() const = 0;
  virtual std::string name() const = 0;
  /// For Groups::behind_whole_sms.
  virtual bool takes_whole_sms() const { return false; }
};

class PackedWeight {
 public:
  virtual ~PackedWeight() = default;

  virtual std::int64_t nonzeros() const = 0;
  virtual std::int64_t bytes() const = 0;
  /// Whether its kernels read the memory of the matrix that it was made from. A clone's never do.
  virtual bool borrows() const { return false; }
  virtual std::unique_ptr<PackedWeight> clone() const = 0;
  /// Writes what its back end's restore() reads. It does not borrow.
  virtual void save(Archive& archive) const = 0;
  /// Its source again, if that was quantised.
  virtual std::optional<Matrix> quantized() const { return std::nullopt; }
  /// Writes every element, each zero as +0, to row-major memory without gaps on the weight's device. A GPU may only
  /// queue the work.
  virtual void expand(void* dense, Stream stream) const = 0;
  /// The kernel may refer to this weight, which the caller keeps alive.
  virtual std::unique_ptr<PlannedKernel> plan(const PlanOptions& options) const = 0;
};

}  // namespace sievemm
