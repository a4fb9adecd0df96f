// Packs a quantised matrix into the layout of tile.hpp. Only its codes and scales travel to the GPU.
#pragma once

#include <optional>
#include <vector>

#include "cuda/jit/compiler.hpp"
#include "cuda/launch/packed_tiles.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu::quantized_layout {

/// On `device`, where the CPU gives the same bytes as a GPU. Returns when it is done, with nothing if the layout is 2:4
/// and the matrix is not.
std::optional<PackedTiles> pack_codes(const Matrix& matrix, Layout layout, Device device, const Allocator& allocator,
                                      Stream stream);

std::vector<KernelSource> packer_sources();

}  // namespace sievemm::gpu::quantized_layout
