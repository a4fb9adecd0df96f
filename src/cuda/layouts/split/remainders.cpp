#include "cuda/layouts/split/remainders.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/layouts/two_of_four/tile.hpp"

namespace sievemm::plan {
namespace {

std::int64_t column_tiles(const Problem& problem) {
  return std::max<std::int64_t>(1, ceil_div(problem.columns, problem.operands.atom_columns()));
}

}  // namespace

double violating_share(const Problem& problem) {
  if (problem.rows == 0) return 0;
  const int element_bytes = bytes_of(problem.operands.w);
  const auto first_part = kernels::two_of_four::Storage::of(problem.rows, problem.columns, element_bytes);
  const double all_remainders =
      1.0 * first_part.row_tiles * first_part.column_tiles * kernels::two_of_four::tile_bytes(element_bytes);
  return std::clamp((static_cast<double>(problem.w_bytes) - static_cast<double>(first_part.bytes())) / all_remainders,
                    0.0, 1.0);
}

std::vector<int> remainders_in_k_tiles(const Problem& problem, const kernels::Config& config) {
  const std::int64_t across = column_tiles(problem);
  const std::int64_t k_tiles = ceil_div(across, config.stage_atoms());
  std::vector<int> in_blocks(ceil_div(problem.rows, config.rows) * k_tiles);
  std::vector<int> in_clusters(ceil_div(problem.rows, config.multicast_rows()) * k_tiles);
  for (std::int64_t tile = 0; tile < std::ssize(problem.tile_offsets); ++tile) {
    if (problem.tile_offsets[tile] == 0) continue;
    const std::int64_t block = tile / across / config.row_tiles();
    const std::int64_t k_tile = tile % across / config.stage_atoms();
    int& most = in_clusters[block / config.multicast_ctas * k_tiles + k_tile];
    most = std::max(most, ++in_blocks[block * k_tiles + k_tile]);
  }
  return in_clusters;
}

}  // namespace sievemm::plan
