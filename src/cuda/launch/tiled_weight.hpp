#pragma once

#include <memory>

#include "cuda/launch/gpu_weight.hpp"
#include "cuda/launch/packed_tiles.hpp"
#include "cuda/launch/tuning_records.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/problem.hpp"

namespace sievemm::gpu {

/// A matrix in a GPU's memory, in a layout that runs on the shared kernels.
class TiledWeight final : public GpuWeight {
 public:
  /// Copies tiles that are elsewhere, and returns when that is done.
  TiledWeight(PackedTiles packed, Device device, const WeightOptions& options);

  std::int64_t nonzeros() const override { return packed_.index->nonzeros; }
  std::int64_t bytes() const override { return packed_.index->bytes(); }
  bool borrows() const override { return packed_.borrowed; }
  std::unique_ptr<PackedWeight> clone() const override;
  void save(Archive& archive) const override;
  std::optional<Matrix> quantized() const override;
  void expand(void* dense, Stream stream) const override;
  std::unique_ptr<PlannedKernel> plan(const PlanOptions& options) const override;
  std::vector<Way> ways(std::int64_t tokens) const override;

  Device device() const { return packed_.device; }
  kernels::TiledMatrix matrix() const { return packed_.matrix(); }
  DType dtype() const { return packed_.index->dtype; }
  /// Of a dense W.
  kernels::RowMaps maps(int box_rows) const;
  plan::Problem problem(std::int64_t tokens, DType x_dtype) const;
  RecordKey record_key(const plan::Problem& product) const;
  /// Compiles and loads all that a run of this choice may need.
  std::unique_ptr<PlannedKernel> launcher(const plan::Problem& product, const plan::Choice& choice,
                                          bool overlap_launches) const;

 private:
  const TiledOps& ops() const;

  PackedTiles packed_;
  Precision precision_;
  Allocator allocator_;
};

/// LayoutOps::restore, for a tiled layout.
std::unique_ptr<PackedWeight> restore_tiles(Archive& archive, const WeightOptions& options);

/// TiledOps::copy, for tiles that lie in one stretch of memory.
PackedTiles copy_tiles(const PackedTiles& packed, Device device, const Allocator& allocator, Stream stream);

}  // namespace sievemm::gpu
