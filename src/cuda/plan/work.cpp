#include "cuda/plan/work.hpp"

#include <algorithm>

#include <numeric>
#include "core/arithmetic.hpp"
#include "cuda/layouts/ops.hpp"

namespace sievemm::plan {

std::int64_t k_tiles_of(const Problem& problem, const kernels::Config& config) {
  return std::max<std::int64_t>(1, ceil_div(problem.columns, config.columns));
}

Work::Work(const Problem& problem, const kernels::Config& config)
    : row_blocks_(ceil_div(problem.rows, config.multicast_rows())),
      token_blocks_(ceil_div(problem.tokens, config.tokens)),
      k_tiles_(k_tiles_of(problem, config)),
      ctas_(std::min<std::int64_t>(problem.multiprocessors / config.multicast_ctas, kernels::Schedule::kMaxCutCtas)) {
  const gpu::TiledOps& ops = gpu::tiled_ops_of(config.operands);
  costs_ = (config.is_sm80() ? ops.sm80 : ops.sm90).costs(problem, config);
  if (costs_.each_k_tile_us.empty()) return;
  time_before_.resize(costs_.each_k_tile_us.size() + 1);
  std::partial_sum(costs_.each_k_tile_us.begin(), costs_.each_k_tile_us.end(), time_before_.begin() + 1);
}

double Work::time_before(std::int64_t unit) const {
  return time_before_.empty() ? static_cast<double>(unit) * costs_.k_tile_us : time_before_[unit];
}

double Work::time_of(kernels::Segment segment) const {
  const std::int64_t first = segment.tile * k_tiles_;
  return time_before(first + segment.end_k_tile) - time_before(first + segment.first_k_tile);
}

}  // namespace sievemm::plan
