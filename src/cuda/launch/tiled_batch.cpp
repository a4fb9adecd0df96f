#include "cuda/launch/tiled_batch.hpp"

#include <algorithm>
#include <vector>

#include "cuda/jit/precompiled.hpp"
#include "cuda/launch/flags.hpp"
#include "cuda/launch/launcher.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/grouped.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu {
namespace {

plan::Problem smallest_problem(const TiledWeight& weight) { return weight.problem(1, weight.dtype()); }

template <class Describe>
Tensor table_of(std::span<const TiledWeight* const> matrices, const Describe& describe) {
  std::vector<decltype(describe(*matrices[0]))> entries;
  entries.reserve(matrices.size());
  for (const TiledWeight* matrix : matrices) entries.push_back(describe(*matrix));
  return copy_to({entries.data(), DType::u8, {std::ssize(entries), sizeof entries[0]}}, matrices[0]->device());
}

}  // namespace

std::shared_ptr<const TiledBatch> TiledBatch::of(std::span<const std::shared_ptr<const PackedWeight>> matrices) {
  std::vector<const TiledWeight*> tiled;
  for (const auto& matrix : matrices) {
    tiled.push_back(dynamic_cast<const TiledWeight*>(matrix.get()));
    if (tiled.back() == nullptr) return nullptr;
  }
  const plan::Problem first = smallest_problem(*tiled[0]);
  const auto is_alike = [&](const TiledWeight* other) { return smallest_problem(*other).operands == first.operands; };
  if (first.rows == 0 || first.columns == 0 || !takes_groups(first.operands.layout) ||
      first.operands.quantization.scales == kernels::Scales::in_f64 || !std::ranges::all_of(tiled, is_alike)) {
    return nullptr;
  }
  return std::make_shared<const TiledBatch>(TiledBatch(tiled));
}

TiledBatch::TiledBatch(std::span<const TiledWeight* const> matrices) : first_(matrices[0]) {
  for (const TiledWeight* matrix : matrices) {
    mean_bytes_ += matrix->bytes();
    sorts_columns_ = sorts_columns_ || matrix->matrix().table.order != 0;
  }
  mean_bytes_ /= std::ssize(matrices);
  const plan::Problem one = smallest_problem(*first_);
  if (one.operands.is_dense() && !plan::takes_sm80_kernel(one.operands, {}, one.target)) {
    table_ = table_of(matrices, [](const TiledWeight& w) { return w.maps(kernels::Config::kGroupedBoxRows); });
  } else {
    table_ = table_of(matrices, [](const TiledWeight& w) { return w.matrix(); });
  }
}

plan::Problem TiledBatch::problem(std::int64_t tokens, std::int64_t all_tokens, DType x_dtype) const {
  plan::Problem product = first_->problem(std::max<std::int64_t>(tokens, 1), x_dtype);
  product.w_bytes = mean_bytes_;
  product.tile_offsets = {};
  product.grouping = {table_.shape[0], std::max<std::int64_t>(all_tokens, 1)};
  return product;
}

std::unique_ptr<PlannedKernel> TiledBatch::plan(const PlanOptions& options, std::int64_t all_tokens) const {
  require_plannable(all_tokens);
  const plan::Problem product = problem(options.tokens, all_tokens, options.x_dtype.value_or(first_->dtype()));
  try {
    return std::make_unique<Launcher>(*this, product, plan::choose_grouped(product), options.overlap_launches);
  } catch (const MissingKernel& missing) {
    throw missing.with_flags(flags_for(product.operands));
  }
}

}  // namespace sievemm::gpu
