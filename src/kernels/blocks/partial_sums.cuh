#pragma once

#include "kernels/arguments.hpp"
#include "kernels/blocks/sums.cuh"
#include "kernels/blocks/warp.cuh"
#include "kernels/ptx/memory.cuh"

namespace sievemm::kernels {

/// Adds `amount` to a count that ends at `total`, and returns whether it got there. The word may start as anything,
/// because clearing it would take a launch of its own, between two that could overlap. A count c is stored as
/// kZero + c · kOne, so of all 2^64 values only `total` are counts. Whoever finds another starts the count, and whoever
/// ends it leaves a count of 0.
inline __device__ bool arrives_last(u64* counter, u32 amount, u32 total) {
  constexpr u64 kZero = 0x6a09e667f3bcc908;
  constexpr u64 kOne = 0x9e3779b97f4a7c15;
  constexpr u64 kOneInverse = 0xf1de83e19937733d;
  static_assert(kOne * kOneInverse == 1);
  const auto count_in = [](u64 word) { return (word - kZero) * kOneInverse; };

  const u64 addend = amount * kOne;
  u64 before = ptx::atomic_add(counter, addend);
  if (count_in(before) >= total) {
    for (u64 seen = before + addend; count_in(seen) >= total;) {
      const u64 found = ptx::compare_and_swap(counter, seen, kZero);
      seen = found == seen ? kZero : found;
    }
    before = ptx::atomic_add(counter, addend);
  }
  if (count_in(before) + amount != total) return false;
  *counter = kZero;
  return true;
}

/// The sums of output tiles that span workers. Nobody waits: each warp leaves its part in global memory, and the last
/// to arrive adds all parts in the workers' order, so that the bits don't depend on who that is.
template <int kTokens, int kWarps>
class PartialSums {
 public:
  __device__ PartialSums(PartialSumMemory memory, const Schedule& schedule, u32 worker, u32 warp)
      : memory_(memory), schedule_(schedule), worker_(worker), warp_(warp) {}

  __device__ void leave(const Sums<kTokens>& sums, Segment segment) const {
    Chunk* part = part_of(worker_, segment.first_step == 0);
#pragma unroll
    for (int i = 0; i < kChunks; ++i) ptx::store_through_l2(&part[i][lane_index()], sums.chunks[i]);
  }

  /// After the worker's run: calls finish(sums, tile) for each shared tile at which this warp arrives last.
  template <class Finish>
  __device__ void complete(Finish finish) const {
    // Only the two ends of a run can be shared. Lanes 0 and 1 take one each, to make one round trip of it.
    const u32 first_tile = schedule_.cut(worker_).tile;
    const u32 last_tile = schedule_.cut(worker_ + 1).tile;
    const Share head = share_in(first_tile);
    const Share tail = last_tile != first_tile ? share_in(last_tile) : Share{};
    const Share own = lane_index() == 0 ? head : tail;
    u64* counter = memory_.counters + u64{own.tile - schedule_.whole_tiles} * kWarps + warp_;
    __syncwarp();
    const bool is_last = lane_index() < 2 && own.steps > 0 && arrives_last(counter, own.steps, schedule_.steps);
    __syncwarp();
#pragma unroll 1
    for (u32 ends = __ballot_sync(kAllLanes, is_last); ends != 0; ends &= ends - 1) {
      const Share share = (ends & 1) != 0 ? head : tail;
      finish(total(share.first_sharer, share.end_sharer), share.tile);
    }
  }

 private:
  using Chunk = float4[kWarpThreads];
  static constexpr int kChunks = Sums<kTokens>::kChunks;
  static constexpr u32 kPartsAtOnce = kChunks < 8 ? 8 / kChunks : 1;  // as registers allow

  /// This worker's part in a tile that it shares; with no steps if it takes all of the tile or none.
  struct Share {
    u32 tile;
    u32 steps;
    u32 first_sharer;
    u32 end_sharer;
  };

  __device__ Share share_in(u32 tile) const {
    const u32 steps = schedule_.segment_of(worker_, tile).steps();
    if (steps == 0 || steps == schedule_.steps) return {};
    return {tile, steps, schedule_.first_sharer(tile, worker_), schedule_.end_sharer(tile, worker_)};
  }

  /// A worker leaves at most one part that starts its tile, and one that does not.
  __device__ Chunk* part_of(u32 worker, bool starts_tile) const {
    const u64 slot = u64{worker} * 2 + (starts_tile ? 1 : 0);
    return static_cast<Chunk*>(memory_.sums) + (slot * kWarps + warp_) * kChunks;
  }

  __device__ Sums<kTokens> total(u32 first_sharer, u32 end_sharer) const {
    Sums<kTokens> sums;
    sums.clear();
#pragma unroll 1
    for (u32 first = first_sharer; first < end_sharer; first += kPartsAtOnce) {
#pragma unroll
      for (u32 i = 0; i < kPartsAtOnce; ++i) {
        // Past the end, the last part is loaded again: without a branch, all the loads are in flight together.
        const u32 worker = min(first + i, end_sharer - 1);
        const Chunk* part = part_of(worker, worker == first_sharer);
#pragma unroll
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          const float4 term = ptx::load_through_l2(&part[chunk][lane_index()]);
          if (first + i < end_sharer) sums.chunks[chunk] += term;
        }
      }
    }
    return sums;
  }

  PartialSumMemory memory_;
  const Schedule& schedule_;
  u32 worker_;
  u32 warp_;
};

}  // namespace sievemm::kernels
