#pragma once

#include "kernels/blocks/sums.cuh"
#include "kernels/ptx/barrier.cuh"
#include "kernels/ptx/memory.cuh"

namespace sievemm::kernels {

/// Adds the sums of all warpgroups in a cluster that took the same rows, in a fixed order, through shared memory.
/// Warpgroup g of a block has the rows g % kRowGroups. The tokens are dealt out in pieces, so that all of them help.
template <int kTokens, int kRowGroups, int kColumnGroups>
class ClusterSum {
 public:
  /// `memory` has room for the sums of the whole block. It may be what the main loop read its operands from.
  __device__ ClusterSum(u32 memory, u32 blocks) : memory_(memory), blocks_(blocks) {}

  /// Calls finish(totals, their first token) for each of this warpgroup's pieces.
  template <class Finish>
  __device__ void complete(const Sums<kTokens>& sums, u32 warpgroup, Finish finish) const {
    const u32 first_piece = ptx::rank_in_cluster() * kColumnGroups + warpgroup / kRowGroups;
    ptx::sync_first_threads<kRowGroups * kColumnGroups * kWarpgroupThreads>();  // no warp still reads its operands
#pragma unroll
    for (int i = 0; i < kChunks; ++i) ptx::store_shared(place(warpgroup, i), sums.chunks[i]);
    ptx::publish_shared();
    ptx::cluster_arrive();
    ptx::cluster_wait();
#pragma unroll 1
    for (u32 piece = first_piece; piece < kTokens / kPieceTokens; piece += blocks_ * kColumnGroups) {
      finish(total(warpgroup % kRowGroups, piece * Piece::kChunks), piece * kPieceTokens);
    }
    // A block's shared memory must stay until the others have read it.
    ptx::cluster_arrive();
    ptx::cluster_wait();
  }

 private:
  static constexpr int kChunks = Sums<kTokens>::kChunks;
  static constexpr int kPieceTokens = kTokens % 32 == 0 ? kTokens / 4 : 8;
  static constexpr u32 kChunkBytes = kWarpgroupThreads * sizeof(float4);
  using Piece = Sums<kPieceTokens>;

  __device__ u32 place(u32 warpgroup, u32 chunk) const {
    return memory_ + (warpgroup * kChunks + chunk) * kChunkBytes + threadIdx.x % kWarpgroupThreads * sizeof(float4);
  }

  __device__ Piece total(u32 row_group, u32 first_chunk) const {
    Piece piece;
    piece.clear();
#pragma unroll 2
    for (u32 block = 0; block < blocks_; ++block) {
#pragma unroll
      for (int group = 0; group < kColumnGroups; ++group) {
        const u32 part = ptx::in_block(block, place(group * kRowGroups + row_group, first_chunk));
#pragma unroll
        for (int i = 0; i < Piece::kChunks; ++i) piece.chunks[i] += ptx::load_cluster(part + i * kChunkBytes);
      }
    }
    return piece;
  }

  u32 memory_;
  u32 blocks_;
};

}  // namespace sievemm::kernels
