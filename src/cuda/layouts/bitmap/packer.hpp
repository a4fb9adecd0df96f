// Packs a matrix into the tiles of a Codec, where the matrix is. The host and a GPU give the same bytes. The hybrid
// layout packs through this too.
#pragma once

#include <memory>
#include <vector>

#include "core/backend.hpp"
#include "cuda/jit/compiler.hpp"
#include "cuda/launch/packed_tiles.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu {

/// For Layout::bitmap and Layout::hybrid.
template <Layout kLayout>
struct BitmapPacker {
  /// As LayoutOps::pack().
  static std::unique_ptr<PackedWeight> pack(const Matrix& matrix, Device device, const WeightOptions& options);

  /// Any stored form, into host memory.
  static PackedTiles pack_on_host(const Matrix& matrix);

  /// A dense matrix, into memory on its own GPU. Returns when it is done.
  static PackedTiles pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream);

  /// As PackedWeight::expand(), for tiles on a GPU.
  static void expand(const PackedTiles& packed, void* dense, Stream stream);

  static std::vector<KernelSource> sources(DType dtype);
};

}  // namespace sievemm::gpu
