// From the layout of tile.hpp back to a quantised matrix. The host reads the tiles.
#pragma once

#include "cuda/launch/packed_tiles.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm::gpu::quantized_layout {

/// With every bit of its source, except that a zero which the layout left out comes back as the code of +0.
Matrix unpack_codes(const PackedTiles& packed);

/// As PackedWeight::expand().
void expand_codes(const PackedTiles& packed, void* dense, Stream stream);

}  // namespace sievemm::gpu::quantized_layout
