#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "core/backend.hpp"
#include "cuda/launch/tiled_batch.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/layout_cost.hpp"
#include "cuda/runtime/allocation.hpp"
#include "sievemm/matmul.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm {

/// Every matrix of a Weight in one layout.
struct Packing {
  Layout layout = Layout::bitmap;
  std::vector<std::shared_ptr<const PackedWeight>> matrices = {};
  std::shared_ptr<const gpu::TiledBatch> together = {};  ///< set if one launch can take them all
};

/// Packed matrices with the facts that every back end shares.
struct WeightData {
  std::optional<std::int64_t> batch;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  DType dtype = DType::f16;  ///< of the source; the packed matrices have operand_type() of it
  Device device;
  Precision precision = Precision::standard;
  std::optional<QuantizeOptions> quantization = {};
  Allocator allocator = {};            ///< the caller's, which also gives the memory that unpack() returns
  std::vector<Packing> packings = {};  ///< one for each of Weight::layouts()
  /// What a Plan needs to choose between two packings.
  std::shared_ptr<const plan::LayoutProblem> layout_problem = {};
  std::vector<ConstTensor> borrowed = {};  ///< the source of each matrix if they are used in place, else empty
  std::optional<ConstTensor> buffer = {};  ///< the caller's, if they lie there
  std::int64_t bare_bytes = 0;             ///< if they lie in whichever buffer a run names
  gpu::BareCheck check_bare = {};          ///< for each such run
  /// Last, so that it waits before any memory above is released.
  std::shared_ptr<const gpu::QueuedWork> runs = std::make_shared<const gpu::QueuedWork>(device);

  Shape shape() const { return batch ? Shape{*batch, rows, columns} : Shape{rows, columns}; }
};

/// What a Weight holds.
WeightData pack_weight(std::span<const Matrix> matrices, std::optional<std::int64_t> batch,
                       const WeightOptions& options);

struct Weight::State : WeightData {
  explicit State(WeightData data);

  /// The plans that matmul() has made, by their token count and X's type.
  mutable std::map<std::pair<std::int64_t, DType>, Plan> plans;
  /// Likewise for grouped products, by the tokens of one matrix and of all.
  mutable std::map<std::tuple<std::int64_t, std::int64_t, DType>, std::unique_ptr<const PlannedKernel>> grouped_plans;
  mutable std::mutex plans_mutex;
};

}  // namespace sievemm
