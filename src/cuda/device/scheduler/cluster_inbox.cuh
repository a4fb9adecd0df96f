#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

/// Does the job of ClusterReduction for few tokens, where the next launch waits for every step of it. Each strip of 16
/// rows has a block that owns it. Warps send their accumulators straight to that block's inbox, which takes one barrier
/// of the cluster and a trip one way, instead of two barriers and a round trip. With two blocks:
///
///   warp of each warpgroup    0  1  2  3
///   sends to block            0  1  0  1
///   in block b, finishes      b  b  b+2  b+2    the strip of that warp, piece by piece in turn with the others
template <Config kConfig>
class ClusterInbox {
 public:
  /// `memory` is the block's shared memory, and the cluster has `parts` blocks.
  __device__ ClusterInbox(u32 memory, u32 barrier, u32 parts, u32 warp)
      : memory_(memory), barrier_(barrier), parts_(parts), warp_(warp), owner_bits_(min(parts / 2, 2U)) {}

  /// For one thread.
  __device__ void initialise() const {
    ptx::init_barrier(barrier_, 1 + (kConfig.consumer_warps() * kWarpThreads >> owner_bits_));
    ptx::expect_bytes(barrier_, (parts_ - 1) * block_bytes());
  }

  /// From the warp's own rows to those that it finishes.
  __device__ u32 row_shift() const { return (owner_of(ptx::rank_in_cluster()) - owner_of(warp_)) * kStripRows; }

  /// Calls finish(totals, their distance from the first token) for each of this warp's pieces.
  template <class Finish>
  __device__ void complete(const BlockAccumulators<kConfig>& acc, Finish finish) const {
    ptx::sync_cluster();  // the inbox lies where the operands did
    const u32 inbox = memory_ + lane_index() * sizeof(uint4);
    send(acc, inbox + ptx::rank_in_cluster() * block_bytes() + (warp_ >> owner_bits_) * kWarpBytes, owner_of(warp_));

    const u32 group = warp_ / kGroupWarps;
    u32 piece = owner_of(warp_) * kConfig.column_groups + group;
    if (ptx::rank_in_cluster() >> owner_bits_ != 0 || piece >= kPieces) return;
    ptx::wait(barrier_, 0);
#pragma unroll 1
    for (; piece < kPieces; piece += kConfig.column_groups << owner_bits_) {
      PieceAccumulators<kConfig> totals =
          total(inbox + (warp_ % kGroupWarps >> owner_bits_) * kWarpBytes + piece * kPieceChunks * kChunkBytes);
      finish(totals, piece * kConfig.piece_tokens());
    }
  }

 private:
  static constexpr u32 kStripRows = kWarpgroupRows / kWarpgroupWarps;
  static constexpr int kChunks = BlockAccumulators<kConfig>::kChunks;
  static constexpr int kPieceChunks = PieceAccumulators<kConfig>::kChunks;
  static constexpr u32 kPieces = kChunks / kPieceChunks;
  static constexpr u32 kChunkBytes = kWarpThreads * sizeof(uint4);
  static constexpr u32 kWarpBytes = kChunks * kChunkBytes;
  static constexpr u32 kGroupWarps = kConfig.row_groups() * kWarpgroupWarps;  // that take the same columns
  static_assert(2 * kConfig.accumulator_bytes() <= kConfig.shared_bytes() - Config::kControlBytes);

  __device__ u32 owner_of(u32 warp) const { return warp & ((1U << owner_bits_) - 1); }

  /// What an owner gets from each block.
  __device__ u32 block_bytes() const { return kConfig.accumulator_bytes() >> owner_bits_; }

  __device__ void send(const BlockAccumulators<kConfig>& acc, u32 place, u32 owner) const {
    if (owner == ptx::rank_in_cluster()) {
#pragma unroll
      for (int i = 0; i < kChunks; ++i) ptx::store_shared(place + i * kChunkBytes, acc.chunks[i]);
      ptx::arrive(barrier_);
    } else {
      const u32 remote = ptx::in_block(owner, place);
      const u32 barrier = ptx::in_block(owner, barrier_);
#pragma unroll
      for (int i = 0; i < kChunks; ++i) ptx::send_in_cluster(remote + i * kChunkBytes, acc.chunks[i], barrier);
    }
  }

  /// Over the blocks and their column groups, in order.
  __device__ PieceAccumulators<kConfig> total(u32 place) const {
    PieceAccumulators<kConfig> acc;
    acc.clear();
#pragma unroll 1
    for (u32 part = 0; part < parts_; ++part) {
#pragma unroll
      for (int group = 0; group < kConfig.column_groups; ++group, place += block_bytes() / kConfig.column_groups) {
#pragma unroll
        for (int i = 0; i < kPieceChunks; ++i) acc.add(i, ptx::load_shared_uint4(place + i * kChunkBytes));
      }
    }
    return acc;
  }

  u32 memory_;
  u32 barrier_;
  u32 parts_;
  u32 warp_;
  u32 owner_bits_;  // the first 1, 2 or 4 blocks own strips
};

}  // namespace sievemm::kernels
