// A dense matrix on a GPU, in rows that TMA can read.
#pragma once

#include <cstdint>
#include <vector>

#include "cuda/jit/compiler.hpp"
#include "cuda/launch/packed_tiles.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu::dense_packer {

std::int64_t packed_bytes(const Matrix& matrix);

/// Whether kernels on `device` can read this matrix where it is.
bool is_usable(const TensorView& dense, Device device);

/// These two return when the nonzeros are counted. The first shares a usable matrix's memory.
PackedTiles borrow(const ConstTensor& dense, Stream stream);
PackedTiles copy_into_rows(const TensorView& dense, Device device, const Allocator& allocator, Stream stream);

TensorView view_of(const PackedTiles& packed);

/// As PackedWeight::expand().
void expand(const PackedTiles& packed, void* dense, Stream stream);

std::vector<KernelSource> sources(DType dtype);

}  // namespace sievemm::gpu::dense_packer
