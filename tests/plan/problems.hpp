#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "core/arithmetic.hpp"
#include "cuda/device/arguments.hpp"
#include "cuda/layouts/bitmap/tile.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/layouts/two_of_four/tile.hpp"
#include "cuda/plan/problem.hpp"

namespace sievemm::plan {

/// A problem on an H100 whose tiles have the density that a function of their row of tiles gives.
struct TestProblem : Problem {
  TestProblem(
      std::int64_t m, std::int64_t k, std::int64_t n,
      const std::function<double(std::int64_t)>& density = [](std::int64_t) { return 0.3; })
      : Problem{{}, m, k, n, 0, {}, 132, 3.35e6} {
    namespace bitmap = kernels::bitmap;
    constexpr bitmap::Format kFormat{2};
    for (std::int64_t row = 0; row < ceil_div(m, bitmap::kTileRows); ++row) {
      const auto nonzeros = static_cast<kernels::u32>(density(row) * bitmap::kTileRows * kFormat.columns());
      for (std::int64_t column = 0; column < k; column += kFormat.columns()) {
        offsets.push_back(offsets.back() + kFormat.tile_bytes(nonzeros));
      }
    }
    offsets.push_back(offsets.back() + kFormat.empty_tile_bytes());
    w_bytes = static_cast<std::int64_t>(offsets.back());
    tile_offsets = offsets;
  }
  TestProblem(const TestProblem&) = delete;

  std::vector<std::uint64_t> offsets{0};
};

/// With 2:4 weights of this type.
inline Problem sparse_problem(kernels::Type type, std::int64_t m, std::int64_t k, std::int64_t n) {
  const kernels::Operands operands{Layout::two_of_four, type, type, kernels::is_fp8(type)};
  return {operands, m, k, n, m * k * kernels::bytes_of(type) * 9 / 16, {}, 132, 3.35e6};
}

inline Problem dense_problem(std::int64_t m, std::int64_t k, std::int64_t n) {
  return {{Layout::dense}, m, k, n, m * k * 2, {}, 132, 3.35e6};
}

/// With a split matrix, of which a function of a tile's row and column says whether it has a remainder.
struct SplitProblem : Problem {
  SplitProblem(kernels::Operands types, std::int64_t m, std::int64_t k, std::int64_t n,
               const std::function<bool(std::int64_t, std::int64_t)>& is_violating)
      : Problem{types, m, k, n, 0, {}, 132, 3.35e6},
        across(std::max<std::int64_t>(1, ceil_div(k, types.atom_columns()))),
        offsets(ceil_div(m, kernels::two_of_four::kTileRows) * across) {
    const int tile_bytes = kernels::two_of_four::tile_bytes(kernels::bytes_of(types.w));
    w_bytes = static_cast<std::int64_t>(kernels::two_of_four::Storage::of(m, k, kernels::bytes_of(types.w)).bytes());
    for (std::int64_t tile = 0; tile < std::ssize(offsets); ++tile) {
      if (is_violating(tile / across, tile % across)) offsets[tile] = std::exchange(w_bytes, w_bytes + tile_bytes);
    }
    tile_offsets = offsets;
  }
  SplitProblem(const SplitProblem&) = delete;

  kernels::TiledMatrix matrix() const {
    return {nullptr, offsets.data(), static_cast<kernels::u32>(offsets.size() / across),
            static_cast<kernels::u32>(across)};
  }

  std::int64_t across;
  std::vector<std::uint64_t> offsets;
};

inline std::vector<kernels::Config> default_configs(kernels::Operands operands = {}) {
  return gpu::tiled_ops_of(operands).sm90.defaults(operands);
}

}  // namespace sievemm::plan
