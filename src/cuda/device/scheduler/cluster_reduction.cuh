#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"

namespace sievemm::kernels {

/// Adds the accumulators of all warpgroups in a cluster that took the same rows, in a fixed order, through shared
/// memory. Warpgroup g of a block has the rows g % row_groups. The pieces are dealt out, so that all of them help.
template <Config kConfig>
class ClusterReduction {
 public:
  /// `memory` has room for the accumulators of the whole block. It may be what the main loop read its operands from.
  /// The cluster has `parts` times `multicast_ctas` blocks.
  __device__ ClusterReduction(u32 memory, u32 parts, u32 warpgroup)
      : memory_(memory), parts_(parts), warpgroup_(warpgroup) {}

  /// Calls finish(totals, their distance from the first token) for each of this warpgroup's pieces.
  template <class Finish>
  __device__ void complete(BlockAccumulators<kConfig>& acc, Finish finish) const {
    const u32 first_piece = ptx::rank_in_cluster() / kMulticast * kConfig.column_groups + warpgroup_ / kRowGroups;
    sync_warpgroups();  // no warp still reads its operands
    leave(acc);
    ptx::publish_shared();
    ptx::sync_cluster();
#pragma unroll 1
    for (u32 piece = first_piece; piece < kChunks / kPieceChunks; piece += parts_ * kConfig.column_groups) {
      PieceAccumulators<kConfig> totals = total(piece);
      finish(totals, piece * kConfig.piece_tokens());
    }
    // A block's shared memory must stay until the others have read it.
    ptx::sync_cluster();
  }

 private:
  __device__ static void sync_warpgroups() { ptx::sync_first_threads<kConfig.warpgroups() * kWarpgroupThreads>(); }

  __device__ void leave(BlockAccumulators<kConfig>& acc) const {
    if constexpr (kAddsInBlock) {
      // Each of the two column groups adds one half of the chunks, in the first group's place.
      constexpr int kHalf = kChunks / 2;
      const bool is_first = warpgroup_ < kRowGroups;
      const u32 first = warpgroup_ % kRowGroups;
      is_first ? store<kHalf, kChunks>(acc, first) : store<0, kHalf>(acc, first);
      sync_warpgroups();
      is_first ? add_to<0, kHalf>(acc, first) : add_to<kHalf, kChunks>(acc, first);
    } else {
      store<0, kChunks>(acc, warpgroup_);
    }
  }

  template <int kFirst, int kEnd>
  __device__ void store(const BlockAccumulators<kConfig>& acc, u32 warpgroup) const {
#pragma unroll
    for (int i = kFirst; i < kEnd; ++i) ptx::store_shared(coord(warpgroup, i), acc.chunks[i]);
  }

  template <int kFirst, int kEnd>
  __device__ void add_to(BlockAccumulators<kConfig>& acc, u32 warpgroup) const {
#pragma unroll
    for (int i = kFirst; i < kEnd; ++i) acc.add(i, ptx::load_shared_uint4(coord(warpgroup, i)));
    store<kFirst, kEnd>(acc, warpgroup);
  }

  __device__ PieceAccumulators<kConfig> total(u32 piece) const {
    PieceAccumulators<kConfig> acc;
    acc.clear();
#pragma unroll 2
    for (u32 part = 0; part < parts_; ++part) {
#pragma unroll
      for (int group = 0; group < (kAddsInBlock ? 1 : kConfig.column_groups); ++group) {
        const u32 first = ptx::in_block(part * kMulticast + ptx::rank_in_cluster() % kMulticast,
                                        coord(group * kRowGroups + warpgroup_ % kRowGroups, piece * kPieceChunks));
#pragma unroll
        for (int i = 0; i < kPieceChunks; ++i) acc.add(i, ptx::load_cluster(first + i * kChunkBytes));
      }
    }
    return acc;
  }

  static constexpr int kChunks = BlockAccumulators<kConfig>::kChunks;
  static constexpr int kPieceChunks = PieceAccumulators<kConfig>::kChunks;
  static constexpr u32 kChunkBytes = kWarpgroupThreads * sizeof(uint4);
  static constexpr u32 kRowGroups = kConfig.row_groups();
  static constexpr u32 kMulticast = kConfig.multicast_ctas;
  /// Another block's memory gives only 16 bytes a cycle, so for many tokens it pays to halve what it is asked for.
  static constexpr bool kAddsInBlock = kConfig.column_groups == 2 && kChunks >= 4 && kChunks % 2 == 0;
  // Sums that fit the registers fit here, so this needs no rule of its own.
  static_assert(kConfig.accumulator_bytes() <= kConfig.shared_bytes() - Config::kControlBytes);

  __device__ u32 coord(u32 warpgroup, u32 chunk) const {
    return memory_ + (warpgroup * kChunks + chunk) * kChunkBytes + threadIdx.x % kWarpgroupThreads * sizeof(uint4);
  }

  u32 memory_;
  u32 parts_;
  u32 warpgroup_;
};

}  // namespace sievemm::kernels
