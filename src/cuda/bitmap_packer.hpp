// Packs a matrix into the layout of kernels/bitmap_tile.hpp, where the matrix is. Both packers give the same bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cuda/compiler.hpp"
#include "kernels/arguments.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu {

/// What the host knows of a packed matrix. Its memory holds the tiles, then a copy of `offsets`.
struct BitmapIndex {
  /// `tile_nonzeros` has a count for each tile, along k and then down the rows.
  BitmapIndex(std::int64_t matrix_rows, std::int64_t matrix_columns, std::span<const std::uint32_t> tile_nonzeros);

  std::int64_t tiles_bytes() const { return static_cast<std::int64_t>(offsets.back()); }
  std::int64_t bytes() const { return tiles_bytes() + static_cast<std::int64_t>(std::span(offsets).size_bytes()); }
  kernels::BitmapMatrix matrix_at(const void* memory) const;

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t nonzeros = 0;
  std::vector<std::uint64_t> offsets;  ///< as in kernels::BitmapMatrix
};

struct PackedBitmap {
  std::shared_ptr<const BitmapIndex> index;
  std::shared_ptr<const void> memory;
};

std::int64_t tile_count(std::int64_t rows, std::int64_t columns);

/// Any stored form, into host memory.
PackedBitmap pack_on_host(const Matrix& matrix);

/// A dense matrix, into memory on its own GPU. Returns when it is done.
PackedBitmap pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream);

KernelSource tile_counter_source();
KernelSource tile_writer_source();

}  // namespace sievemm::gpu
