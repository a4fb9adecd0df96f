// Packs a matrix into the layout of tile.hpp, where the matrix is. Both packers give the same bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "cuda/jit/compiler.hpp"
#include "cuda/launch/packed_tiles.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu::bitmap_packer {

/// What a matrix of this size takes if it is all zeros.
std::int64_t min_bytes(const Matrix& matrix);

/// Any stored form, into host memory.
PackedTiles pack_on_host(const Matrix& matrix);

/// A dense matrix, into memory on its own GPU. Returns when it is done.
PackedTiles pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream);

/// As PackedWeight::expand(), for tiles on a GPU.
void expand(const PackedTiles& packed, void* dense, Stream stream);

std::vector<KernelSource> sources(DType dtype);

}  // namespace sievemm::gpu::bitmap_packer
