// Packs a matrix into the layout of tile.hpp, where the matrix is. Both packers give the same
// bytes, read the matrix once, and give nothing if a group has too many nonzeros.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cuda/device/passes/pattern_arguments.hpp"
#include "cuda/jit/compiler.hpp"
#include "cuda/jit/kernel.hpp"
#include "cuda/launch/packed_tiles.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/layouts/two_of_four/tile.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/memory.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm::gpu::two_of_four_packer {

inline Pattern pattern_for(DType dtype) { return dtype == DType::f32 ? Pattern::one_of_two : Pattern::two_of_four; }

inline kernels::two_of_four::Storage storage_of(const TileIndex& index) {
  return kernels::two_of_four::Storage::of(index.rows, index.columns, bit_width(index.dtype) / 8);
}

TileIndex index_of(DType dtype, std::int64_t rows, std::int64_t columns);
std::int64_t packed_bytes(const Matrix& matrix);

/// For a kernel that calls for_each_piece().
kernels::CutMatrix cut_into_tiles(const TensorView& dense, const TileIndex& index);
LaunchShape block_for_each_tile(const TileIndex& index, Device device);

/// Any stored form, into host memory.
std::optional<PackedTiles> pack_on_host(const Matrix& matrix);

/// A dense matrix, into memory on its own GPU. Returns when it is done.
std::optional<PackedTiles> pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream);

/// The same bytes into `tiles`, but only queued. A violation becomes NaN, or in s8 a failed assertion.
void queue_packing(const TensorView& dense, void* tiles, Stream stream);
BareCheck bare_check(const TileIndex& index, Device device);

/// As PackedWeight::expand(), for tiles on a GPU.
void expand(const PackedTiles& packed, void* dense, Stream stream);

std::vector<KernelSource> sources(DType dtype);

}  // namespace sievemm::gpu::two_of_four_packer
