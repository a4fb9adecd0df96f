#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cuda/device/arguments.hpp"
#include "cuda/device/config.hpp"
#include "sievemm/device.hpp"
#include "sievemm/dtype.hpp"
#include "sievemm/weight_format.hpp"

namespace sievemm::gpu {

/// Of a quantised matrix: how kernels read it, and the rest of what its source said.
struct CodeIndex {
  kernels::Quantization how = {};
  kernels::ScaleTable table = {};
  WeightFormat format = WeightFormat::int4;
  Group group = {};
  bool has_group_index = false;
  bool has_matrix_scale = false;
  bool divides = false;
  float matrix_scale = 1;
};

/// What the host knows of a matrix that is packed for a GPU. Its memory holds the tiles, then a copy of `offsets`.
struct TileIndex {
  Layout layout;
  DType dtype = DType::f16;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t nonzeros = 0;
  std::uint32_t row_tiles = 0;
  std::uint32_t column_tiles = 0;
  std::int64_t tiles_bytes = 0;             ///< with a ScaleTable, if there is one
  std::int64_t pitch = 0;                   ///< of a dense matrix, which has rows instead of tiles
  std::vector<std::uint64_t> offsets = {};  ///< as in kernels::TiledMatrix; none where all tiles have one size
  CodeIndex codes = {};
  kernels::KeptValues kept = {};

  std::int64_t tiles() const { return std::int64_t{row_tiles} * column_tiles; }
  std::int64_t bytes() const { return tiles_bytes + static_cast<std::int64_t>(std::span(offsets).size_bytes()); }
};

struct PackedTiles {
  std::shared_ptr<const TileIndex> index;
  std::shared_ptr<const void> memory;
  Device device;
  bool borrowed = false;  ///< the memory is that of the caller's matrix

  kernels::TiledMatrix matrix() const {
    const auto* tiles = static_cast<const kernels::u8*>(memory.get());
    return {tiles,
            index->offsets.empty() ? nullptr : reinterpret_cast<const kernels::u64*>(tiles + index->tiles_bytes),
            index->row_tiles,
            index->column_tiles,
            index->pitch,
            static_cast<kernels::u32>(index->columns),
            index->codes.table,
            index->kept};
  }
};

}  // namespace sievemm::gpu
