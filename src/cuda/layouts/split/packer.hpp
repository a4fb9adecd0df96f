// Packs a matrix into the layout of tile.hpp, where the matrix is. Both packers give the same bytes. They
// read the matrix twice: to find the tiles that violate the pattern, and to compress.
#pragma once

#include <cstdint>
#include <vector>

#include "cuda/jit/compiler.hpp"
#include "cuda/launch/packed_tiles.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu::split_packer {

/// The first pass alone: the index that packing would give, so its bytes and all that a plan::Problem needs. The matrix
/// is in a type of the 2:4 layout. On the host it may have any form, and needs no GPU.
TileIndex survey(const Matrix& matrix, Stream stream = nullptr);

/// The tiles that have a remainder.
std::int64_t violating_tiles(const TileIndex& index);

/// Any stored form, into host memory.
PackedTiles pack_on_host(const Matrix& matrix);

/// A dense matrix, into memory on its own GPU. Returns when it is done.
PackedTiles pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream);

/// As PackedWeight::expand(), for tiles on a GPU.
void expand(const PackedTiles& packed, void* dense, Stream stream);

std::vector<KernelSource> sources(DType dtype);

}  // namespace sievemm::gpu::split_packer
