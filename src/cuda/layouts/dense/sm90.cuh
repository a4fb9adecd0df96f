// The product on Hopper for a dense W, which TMA brings from where the caller keeps it.
//
// wgmma leaves a thread with the rows r and r + 8 of a strip of 16, and the epilogue wants neighbours. So TMA brings
// a strip's even rows first. A box that ends inside a strip can't be described so, and there the threads trade rows.
#pragma once

#include "cuda/device/sm90/roles.cuh"
#include "cuda/device/sm90/staged_weights.cuh"

namespace sievemm::kernels {

/// For StagedWeights. A box is one swizzle atom of the block's rows, or of 64 in a group, swizzled as X is.
template <Config kConfig>
struct DenseTiles {
  using Matrix = RowMaps;
  static constexpr bool kIsConstant = false;
  static constexpr u32 kAtomBytes = kConfig.rows * kSwizzleBytes;
  static constexpr u32 kTileBytes = kWarpgroupRows * kSwizzleBytes;
  static constexpr u32 kAtomColumns = kConfig.operands.atom_columns();
  static constexpr u32 kStripRows = kWarpgroupRows / kWarpgroupWarps;

  const RowMaps& w;

  /// Whether the box with this row ends inside a strip.
  __device__ bool is_ragged(u32 row) const {
    return w.rows % kStripRows != 0 && row / kConfig.w_box_rows() == w.rows / kConfig.w_box_rows();
  }

  __device__ u32 stage_bytes(u32 top) const {
    return w.present(top * kWarpgroupRows, kConfig.rows) * kConfig.stage_atoms() * kSwizzleBytes;
  }

  __device__ void request(u32 stage, u32 barrier, u32 top, u32 left, u64 policy) const {
    for_each_box(top, [&](const TensorMap& map, u32 start, u32 down) {
#pragma unroll
      for (u32 atom = 0; atom < kConfig.stage_atoms(); ++atom) {
        ptx::copy_strips(stage + atom * kAtomBytes + down * kSwizzleBytes, map, (left + atom) * kAtomColumns, start,
                         barrier, policy);
      }
    });
  }

  /// Safe while another kernel still writes W, because its writes go to L2 too.
  __device__ void prefetch(u32 top, u32 left, u32 right) const {
    for_each_box(top, [&](const TensorMap& map, u32 start, u32 /*down*/) {
#pragma unroll 1
      for (u32 atom = left; atom < right; ++atom) ptx::prefetch_strips(map, atom * kAtomColumns, start);
    });
  }

  /// Calls visit(map, its last coordinate, its first row in the block) for those that hold anything.
  template <class Visit>
  __device__ void for_each_box(u32 top, Visit visit) const {
    const u32 rows = w.rows;
#pragma unroll
    for (u32 down = 0; down < kConfig.rows; down += kConfig.w_box_rows()) {
      const u32 row = top * kWarpgroupRows + down;
      if ((kConfig.multicast_ctas > 1 || down > 0) && row >= rows) return;
      visit(w.box_at(row, kConfig.w_box_rows()), is_ragged(row) ? row : row / kStripRows, down);
    }
  }

  class KTile {
   public:
    __device__ KTile(u32 stage, u32 warpgroup)
        : w_(ptx::swizzled_descriptor(stage + warpgroup * kConfig.warpgroup_tiles * kTileBytes)) {}

    template <int kWidth>
    __device__ void start(uint4* acc, int tile, int atom, u64 x, bool adds) const {
      using Wgmma = ptx::Wgmma<kConfig.operands.w, kConfig.operands.x, kWidth>;
      constexpr u32 kInstructionBytes = 32;
#pragma unroll
      for (u32 along = 0; along < kSwizzleBytes; along += kInstructionBytes) {
        Wgmma::multiply(acc, ptx::advance_descriptor(w_, atom * kAtomBytes + tile * kTileBytes + along),
                        ptx::advance_descriptor(x, along), adds || along > 0);
      }
    }

   private:
    u64 w_;
  };

  /// Quad g wants the rows 2g and 2g + 1. In two shuffles, each quad gives one of its rows and then the other.
  __device__ void finish(BlockAccumulators<kConfig>& acc, u32 top) const {
    constexpr int kChunks = kConfig.tokens / 8;
#pragma unroll
    for (int tile = 0; tile < kConfig.warpgroup_tiles; ++tile) {
      if (uniform(is_ragged(top + tile * kWarpgroupRows)) == 0) continue;
      const u32 lane = ptx::fresh_thread_index() % kWarpThreads;
      const bool is_odd = (lane & 4) != 0;
      const bool is_lower = lane >= kWarpThreads / 2;
      const u32 source = lane % 16 / 4 * 8 + (is_lower ? 4 : 0) + lane % 4;
      const auto traded = [&](u32 first, u32 second) {
        const u32 one = from_lane(source, is_odd ? second : first);
        const u32 other = from_lane(source ^ 4, is_odd ? first : second);
        return is_lower ? uint2{other, one} : uint2{one, other};
      };
#pragma unroll
      for (int i = tile * kChunks; i < (tile + 1) * kChunks; ++i) {
        const uint2 left = traded(acc.chunks[i].x, acc.chunks[i].z);
        const uint2 right = traded(acc.chunks[i].y, acc.chunks[i].w);
        acc.chunks[i] = {left.x, right.x, left.y, right.y};
      }
    }
  }
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    dense_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ RowMaps w) {
  run_block<kConfig, StagedWeights<kConfig, DenseTiles<kConfig>>>(job, w);
}

}  // namespace sievemm::kernels
