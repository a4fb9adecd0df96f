#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/scheduler/cta.cuh"
#include "cuda/device/warp.cuh"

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

/// The partial sums of output tiles that span CTAs. Nobody waits: each warp leaves its part in global memory, and the
/// last to arrive adds all parts in the CTAs' order, so that the bits don't depend on who that is.
template <Config kConfig, class AnySchedule>
class PartialSums {
 public:
  __device__ PartialSums(const ProductArguments& job, const AnySchedule& schedule, Cta<kConfig> cta, u32 warp)
      : memory_(job.partial_sums),
        schedule_(schedule),
        cta_(cta.index),
        warp_(cta.member * kConfig.consumer_warps() + warp) {}

  __device__ void leave(const BlockAccumulators<kConfig>& acc, Segment segment) {
    Chunk* part = part_of(cta_, segment.first_k_tile == 0);
#pragma unroll
    for (int i = 0; i < kChunks; ++i) ptx::store_through_l2(&part[i][lane_index()], acc.chunks[i]);
    ends_ = kNotArrived;
  }

  /// After the CTA's run: gives the next shared tile at which this warp arrived last, if there is one.
  __device__ bool next_total(BlockAccumulators<kConfig>& acc, u32& tile) {
    if (ends_ == kNotArrived) ends_ = arrive();
    if (ends_ == 0) return false;
    tile = tile_at_end((ends_ & 1) != 0 ? 0 : 1);
    ends_ &= ends_ - 1;
    add_parts(acc, schedule_.first_sharer(tile, cta_), schedule_.end_sharer(tile, cta_));
    return true;
  }

 private:
  using Chunk = uint4[kWarpThreads];
  static constexpr int kChunks = BlockAccumulators<kConfig>::kChunks;
  static constexpr u32 kWarps = kConfig.multicast_ctas * kConfig.consumer_warps();
  static constexpr u32 kPartsAtOnce = kChunks < 8 ? 8 / kChunks : 1;  // as registers allow
  static constexpr u32 kNotArrived = 4;

  __device__ u32 tile_at_end(u32 end) const { return schedule_.cut(cta_ + end).tile; }

  /// Only the two ends of a run can be shared. Lanes 0 and 1 take one each, to make one round trip of it.
  __device__ u32 arrive() const {
    const u32 tile = lane_index() == 0 ? tile_at_end(0) : tile_at_end(1);
    const u32 k_tiles = schedule_.segment_of(cta_, tile).k_tiles();
    const u32 ends = tile_at_end(0) == tile_at_end(1) ? 1 : 2;
    const bool shares = lane_index() < ends && k_tiles > 0 && k_tiles < schedule_.k_tiles;
    u64* counter = memory_.counters + u64{tile - schedule_.whole_tiles} * kWarps + warp_;
    __syncwarp();
    const bool is_last = shares && arrives_last(counter, k_tiles, schedule_.k_tiles);
    __syncwarp();
    return __ballot_sync(kAllLanes, is_last);
  }

  /// A CTA leaves at most one part that starts its tile, and one that does not.
  __device__ Chunk* part_of(u32 cta, bool starts_tile) const {
    const u64 slot = u64{cta} * 2 + (starts_tile ? 1 : 0);
    return static_cast<Chunk*>(memory_.sums) + (slot * kWarps + warp_) * kChunks;
  }

  __device__ void add_parts(BlockAccumulators<kConfig>& acc, u32 first_sharer, u32 end_sharer) const {
    acc.clear();
#pragma unroll 1
    for (u32 first = first_sharer; first < end_sharer; first += kPartsAtOnce) {
#pragma unroll
      for (u32 i = 0; i < kPartsAtOnce; ++i) {
        // Past the end, the last part is loaded again: without a branch, all the loads are in flight together.
        const u32 cta = min(first + i, end_sharer - 1);
        const Chunk* part = part_of(cta, cta == first_sharer);
#pragma unroll
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          const uint4 term = ptx::load_through_l2(&part[chunk][lane_index()]);
          if (first + i < end_sharer) acc.add(chunk, term);
          // ptxas would fill every register with loads, and spill the rest.
          if (kConfig.is_sm80() && chunk % 8 == 7) __syncwarp();
        }
      }
    }
  }

  const PartialSumMemory& memory_;
  const AnySchedule& schedule_;
  u32 cta_;
  u32 warp_;
  u32 ends_ = 0;  // a bit for each end of the run whose total is still to be given
};

}  // namespace sievemm::kernels
