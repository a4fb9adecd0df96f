// The product on Hopper for W in the layout of tile.hpp. It is the bitmap's kernel on the sparse tensor cores, and each
// warp adds its strays between two k-tiles.
#pragma once

#include "cuda/layouts/bitmap/sm90.cuh"
#include "cuda/layouts/hybrid/reader.cuh"
#include "cuda/layouts/hybrid/sm90_config.hpp"

namespace sievemm::kernels {

/// For RegisterWeights.
template <Config kConfig>
class HybridReader {
  using Tile = hybrid::TileReader<kConfig.operands.w>;
  static constexpr bool kHasSpareRegisters = kConfig.spare_registers() >= 80;

 public:
  HybridReader() = default;
  __device__ HybridReader(const TiledMatrix& /*w*/, u32 /*row*/)
      : seat_(threadIdx.x % kWarpgroupThreads),
        line_(lane_index() / hybrid::kQuadLanes * kSwizzleBytes),
        swizzle_(lane_index() / hybrid::kQuadLanes * 0x0808) {
    if constexpr (kHasSpareRegisters) {
      tables_.keep();
      keep(seat_.thread, seat_.strip, seat_.values, seat_.owners, seat_.columns, seat_.column_flips, line_, swizzle_);
    }
  }

  __device__ void open(u32 tile, u32 bytes, u32 /*thread*/, u32 /*left*/) { tile_ = {tables_, tile, bytes, seat_}; }

  __device__ uint4 load(int fragment) { return tile_.load(fragment); }
  __device__ uint4 expand(int fragment, uint4 words) { return tile_.expand(fragment, words); }

  __device__ u32 metadata(int fragment) {
    if (fragment % 2 == 0) metadata_ = tile_.load_metadata(fragment);
    return metadata_;
  }

  /// A column's two high bits are its atom, and the swizzle flips the next three by the token.
  __device__ void add_strays(BlockAccumulators<kConfig>& acc, u32 atoms) {
    constexpr u32 kAtomColumns = kConfig.operands.atom_columns();
    const u32 line = atoms + line_;
    tile_.template add_strays<kConfig.tokens / 8, 8 * kSwizzleBytes>(acc.chunks, [&](u32 columns, int byte) {
      const u32 atom = ptx::multiply_add_byte(columns & 0xc0c0, byte, kConfig.atom_bytes() / kAtomColumns - 2, line);
      return ptx::multiply_add_byte(columns ^ swizzle_, byte, 2, atom);
    });
  }

  __device__ static void finish(uint4* /*chunks*/, int /*count*/) {}

 private:
  typename Tile::Tables tables_;
  hybrid::Seat seat_;
  u32 line_;  // of the thread's first token in an atom of X
  u32 swizzle_;
  Tile tile_;
  u32 metadata_;
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    hybrid_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w) {
  run_block<kConfig, RegisterWeights<kConfig, BitmapRing<kConfig, HybridConfig{kConfig}>, HybridReader<kConfig>>>(job,
                                                                                                                  w);
}

}  // namespace sievemm::kernels
