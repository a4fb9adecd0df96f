// The product on Hopper for a dense W, which TMA brings from where the caller keeps it.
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

  const RowMaps& w;

  __device__ u32 stage_bytes(u32 top) const {
    return w.present(top * kWarpgroupRows, kConfig.rows) * kConfig.stage_atoms() * kSwizzleBytes;
  }

  __device__ void request(u32 stage, u32 barrier, u32 top, u32 left, u64 policy) const {
    for_each_box(top, [&](const TensorMap& map, u32 row, u32 down) {
#pragma unroll
      for (u32 atom = 0; atom < kConfig.stage_atoms(); ++atom) {
        ptx::copy_box(stage + atom * kAtomBytes + down * kSwizzleBytes, map, (left + atom) * kAtomColumns, row, barrier,
                      policy);
      }
    });
  }

  /// Safe while another kernel still writes W, because its writes go to L2 too.
  __device__ void prefetch(u32 top, u32 left, u32 right) const {
    for_each_box(top, [&](const TensorMap& map, u32 row, u32 /*down*/) {
#pragma unroll 1
      for (u32 atom = left; atom < right; ++atom) ptx::prefetch_box(map, atom * kAtomColumns, row);
    });
  }

  /// Calls visit(map, its first row in W, that row in the block) for those that hold anything.
  template <class Visit>
  __device__ void for_each_box(u32 top, Visit visit) const {
    const u32 rows = w.rows;
#pragma unroll
    for (u32 down = 0; down < kConfig.rows; down += kConfig.w_box_rows()) {
      const u32 row = top * kWarpgroupRows + down;
      if ((kConfig.multicast_ctas > 1 || down > 0) && row >= rows) return;
      visit(w.box_at(row, kConfig.w_box_rows()), row, down);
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

  /// wgmma leaves a thread with the rows r and r + 8. It trades one with the thread that has r + 1 or r - 1.
  __device__ static void finish(BlockAccumulators<kConfig>& acc) {
    const bool is_odd = (lane_index() & 4) != 0;
    const auto traded = [&](u32 first, u32 second) {
      const u32 received = __shfl_xor_sync(kAllLanes, is_odd ? first : second, 4);
      return is_odd ? uint2{received, second} : uint2{first, received};
    };
#pragma unroll
    for (int i = 0; i < BlockAccumulators<kConfig>::kChunks; ++i) {
      const uint2 left = traded(acc.chunks[i].x, acc.chunks[i].z);
      const uint2 right = traded(acc.chunks[i].y, acc.chunks[i].w);
      acc.chunks[i] = {left.x, right.x, left.y, right.y};
    }
  }
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    dense_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ RowMaps w) {
  run_block<kConfig, StagedWeights<kConfig, DenseTiles<kConfig>>>(job, w);
}

}  // namespace sievemm::kernels
