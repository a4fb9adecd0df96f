#pragma once

#include "kernels/blocks/sums.cuh"
#include "kernels/ptx/barrier.cuh"
#include "kernels/ptx/memory.cuh"

namespace sievemm::kernels {

/// Adds the sums of all warpgroups in a cluster that took the same rows, in a fixed order, through shared memory.
/// Warpgroup g of a block has the rows g % row_groups. The pieces are dealt out, so that all of them help.
template <Config kConfig>
class ClusterSum {
 public:
  /// `memory` has room for the sums of the whole block. It may be what the main loop read its operands from. The
  /// cluster has `parts` teams.
  __device__ ClusterSum(u32 memory, u32 parts, u32 warpgroup) : memory_(memory), parts_(parts), warpgroup_(warpgroup) {}

  /// Calls finish(totals, their distance from the first token) for each of this warpgroup's pieces.
  template <class Finish>
  __device__ void complete(BlockSums<kConfig>& sums, Finish finish) const {
    const u32 first_piece = ptx::rank_in_cluster() / kTeam * kConfig.column_groups + warpgroup_ / kRowGroups;
    sync_warpgroups();  // no warp still reads its operands
    leave(sums);
    ptx::publish_shared();
    ptx::sync_cluster();
#pragma unroll 1
    for (u32 piece = first_piece; piece < kChunks / kPieceChunks; piece += parts_ * kConfig.column_groups) {
      PieceSums<kConfig> totals = total(piece);
      finish(totals, piece * kConfig.piece_tokens());
    }
    // A block's shared memory must stay until the others have read it.
    ptx::sync_cluster();
  }

 private:
  __device__ static void sync_warpgroups() { ptx::sync_first_threads<kConfig.warpgroups() * kWarpgroupThreads>(); }

  __device__ void leave(BlockSums<kConfig>& sums) const {
    if constexpr (kAddsInBlock) {
      // Each of the two column groups adds one half of the chunks, in the first group's place.
      constexpr int kHalf = kChunks / 2;
      const bool is_first = warpgroup_ < kRowGroups;
      const u32 first = warpgroup_ % kRowGroups;
      is_first ? store<kHalf, kChunks>(sums, first) : store<0, kHalf>(sums, first);
      sync_warpgroups();
      is_first ? add_to<0, kHalf>(sums, first) : add_to<kHalf, kChunks>(sums, first);
    } else {
      store<0, kChunks>(sums, warpgroup_);
    }
  }

  template <int kFirst, int kEnd>
  __device__ void store(const BlockSums<kConfig>& sums, u32 warpgroup) const {
#pragma unroll
    for (int i = kFirst; i < kEnd; ++i) ptx::store_shared(place(warpgroup, i), sums.chunks[i]);
  }

  template <int kFirst, int kEnd>
  __device__ void add_to(BlockSums<kConfig>& sums, u32 warpgroup) const {
#pragma unroll
    for (int i = kFirst; i < kEnd; ++i) sums.add(i, ptx::load_shared_uint4(place(warpgroup, i)));
    store<kFirst, kEnd>(sums, warpgroup);
  }

  __device__ PieceSums<kConfig> total(u32 piece) const {
    PieceSums<kConfig> sums;
    sums.clear();
#pragma unroll 2
    for (u32 part = 0; part < parts_; ++part) {
#pragma unroll
      for (int group = 0; group < (kAddsInBlock ? 1 : kConfig.column_groups); ++group) {
        const u32 first = ptx::in_block(part * kTeam + ptx::rank_in_cluster() % kTeam,
                                        place(group * kRowGroups + warpgroup_ % kRowGroups, piece * kPieceChunks));
#pragma unroll
        for (int i = 0; i < kPieceChunks; ++i) sums.add(i, ptx::load_cluster(first + i * kChunkBytes));
      }
    }
    return sums;
  }

  static constexpr int kChunks = BlockSums<kConfig>::kChunks;
  static constexpr int kPieceChunks = PieceSums<kConfig>::kChunks;
  static constexpr u32 kChunkBytes = kWarpgroupThreads * sizeof(uint4);
  static constexpr u32 kRowGroups = kConfig.row_groups();
  static constexpr u32 kTeam = kConfig.team_blocks;
  /// Another block's memory gives only 16 bytes a cycle, so for many tokens it pays to halve what it is asked for.
  static constexpr bool kAddsInBlock = kConfig.column_groups == 2 && kChunks >= 4 && kChunks % 2 == 0;
  // Sums that fit the registers fit here, so this needs no rule of its own.
  static_assert(kConfig.sum_bytes() <= kConfig.shared_bytes() - Config::kControlBytes);

  __device__ u32 place(u32 warpgroup, u32 chunk) const {
    return memory_ + (warpgroup * kChunks + chunk) * kChunkBytes + threadIdx.x % kWarpgroupThreads * sizeof(uint4);
  }

  u32 memory_;
  u32 parts_;
  u32 warpgroup_;
};

}  // namespace sievemm::kernels
