// The product on Hopper for W in the layout of tile.hpp. W's tiles stream into stages, where the sparse
// tensor cores read them as they are.
#pragma once

#include "cuda/device/sm90/roles.cuh"
#include "cuda/device/sm90/staged_weights.cuh"
#include "cuda/layouts/two_of_four/tile.hpp"

namespace sievemm::kernels {

/// What a block gets where it overhangs the matrix. It is as large as any type's tile.
struct alignas(128) EmptyTile {
  u8 values[two_of_four::kMetadataOffset] = {};
  u32 metadata[kWarpgroupThreads * metadata_words(1)] = {};

  constexpr EmptyTile() {
    for (u32& word : metadata) word = two_of_four::kEmptyMetadata;
  }
};

__device__ constexpr EmptyTile kEmptyTile;

/// For StagedWeights. In a stage the tiles lie along k, then down the rows.
template <Config kConfig>
struct TwoOfFourTiles {
  using Matrix = TiledMatrix;
  static constexpr bool kIsConstant = true;
  static constexpr int kAtoms = kConfig.stage_atoms();
  static constexpr u32 kTileBytes = StagedConfig{kConfig}.tile_bytes();
  static_assert(kTileBytes == two_of_four::tile_bytes(bytes_of(kConfig.operands.w)));
  static constexpr int kMetadataWords = metadata_words(bytes_of(kConfig.operands.w));

  const TiledMatrix& w;

  __device__ const u8* tile_at(u32 row, u32 column) const {
    return w.tiles + (u64{row} * w.column_tiles + column) * kTileBytes;
  }

  __device__ static u32 stage_bytes(u32 /*top*/) { return StagedConfig{kConfig}.w_stage_bytes(); }

  __device__ void request(u32 stage, u32 barrier, u32 top, u32 left, u64 policy) const {
#pragma unroll
    for (u32 row = 0; row < kConfig.row_tiles(); ++row) {
      const u32 room = stage + row * kAtoms * kTileBytes;
      const u32 inside = top + row < w.row_tiles ? min(w.column_tiles - left, u32{kAtoms}) : 0;
      if (inside > 0) ptx::bulk_copy(room, tile_at(top + row, left), inside * kTileBytes, barrier, policy);
#pragma unroll 1
      for (u32 atom = inside; atom < kAtoms; ++atom) {
        ptx::bulk_copy(room + atom * kTileBytes, &kEmptyTile, kTileBytes, barrier, ptx::evict_normally());
      }
    }
  }

  __device__ void prefetch(u32 top, u32 left, u32 right) const {
#pragma unroll 1
    for (u32 row = top; row < min(top + kConfig.row_tiles(), w.row_tiles); ++row) {
      ptx::prefetch_to_l2(tile_at(row, left), (min(right, w.column_tiles) - left) * kTileBytes);
    }
  }

  class KTile {
   public:
    __device__ KTile(u32 stage, u32 warpgroup) {
      const u32 tiles = stage + warpgroup * kTiles * kTileBytes;
      w_ = ptx::plain_descriptor(tiles, two_of_four::values_offset(0, 1));
      const u32 own = tiles + two_of_four::kMetadataOffset + threadIdx.x % kWarpgroupThreads * kMetadataWords * 4;
#pragma unroll
      for (int i = 0; i < kTiles; ++i) {
        if constexpr (kMetadataWords == 2) {
          metadata_[i] = ptx::load_shared_uint2(own + i * kTileBytes);
        } else {
          metadata_[i].x = metadata_[i].y = ptx::load_shared_u32(own + i * kTileBytes);
        }
      }
    }

    template <int kWidth>
    __device__ void start(uint4* acc, int tile, int atom, u64 x, bool adds) const {
      using Wgmma = ptx::Wgmma<kConfig.operands.w, kConfig.operands.x, kWidth>;
      constexpr int kSecondSelector = kMetadataWords == 1 ? 1 : 0;  // which threads' words hold the metadata
      const uint2 metadata = metadata_[tile * kAtoms + atom];
      const u64 w = ptx::advance_descriptor(w_, (tile * kAtoms + atom) * kTileBytes);
      Wgmma::template multiply<0>(acc, w, x, adds, metadata.x);
      Wgmma::template multiply<kSecondSelector>(acc, ptx::advance_descriptor(w, two_of_four::values_offset(0, 2)),
                                                ptx::advance_descriptor(x, kSwizzleBytes / 2), true, metadata.y);
    }

   private:
    static constexpr int kTiles = kConfig.warpgroup_tiles * kAtoms;

    u64 w_;
    uint2 metadata_[kTiles];
  };

  /// The packer has dealt the rows out so already.
  __device__ static void finish(BlockAccumulators<kConfig>& /*acc*/) {}
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    two_of_four_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w) {
  run_block<kConfig, StagedWeights<kConfig, TwoOfFourTiles<kConfig>>>(job, w);
}

}  // namespace sievemm::kernels
