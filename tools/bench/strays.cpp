#include "bench/strays.hpp"

#include <algorithm>
#include <cmath>

#include "bench/data.hpp"
#include "core/arithmetic.hpp"
#include "cuda/device/integers.hpp"
#include "cuda/device/passes/draw.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::bench {

void add_strays(const MutableTensorView& matrix, double share) {
  constexpr std::int64_t kGroup = 4;
  constexpr std::int64_t kTileRows = kernels::kWarpgroupRows;
  const std::int64_t tile_columns = kernels::kSwizzleBytes / byte_size(matrix.dtype, 1);
  const std::int64_t rows = matrix.shape[0];
  const std::int64_t columns = matrix.shape[1] / kGroup * kGroup;
  const std::int64_t across = ceil_div(columns, tile_columns);
  const std::int64_t tiles = ceil_div(rows, kTileRows) * across;
  const Tensor values = random_tensor(matrix.dtype, {kGroup}, cpu(), Seed::weights);

  // Each tile's chance is the strays still wanted over the tiles left, which gives the exact count.
  std::int64_t wanted = std::llround(share * static_cast<double>(tiles));
  for (std::int64_t tile = 0; wanted > 0; ++tile) {
    const auto draw = [&](int which, std::int64_t end) {
      return static_cast<std::int64_t>(kernels::scramble(3 * tile + which + 1) % end);
    };
    if (draw(0, tiles - tile) >= wanted) continue;
    const std::int64_t top = tile / across * kTileRows;
    const std::int64_t left = tile % across * tile_columns;
    const std::int64_t row = top + draw(1, std::min(kTileRows, rows - top));
    const std::int64_t column = left + draw(2, std::min(tile_columns, columns - left)) / kGroup * kGroup;
    void* group = matrix.as<char>() + byte_size(matrix.dtype, row * matrix.shape[1] + column);
    copy(values, {group, matrix.dtype, {kGroup}, matrix.device});
    --wanted;
  }
}

}  // namespace sievemm::bench
