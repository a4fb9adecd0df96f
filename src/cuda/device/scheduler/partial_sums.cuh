#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/scheduler/cta.cuh"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

/// A count in global memory that ends at `total`. Its word may start as anything, because clearing it would take a
/// launch of its own, between two that could overlap. A count c is stored as kZero + c · kOne, so of all 2^64 values
/// only `total` are counts. Whoever finds another starts the count, and whoever ends it leaves a count of 0.
class ArrivalCount {
 public:
  __device__ ArrivalCount(u64* word, u32 total) : word_(word), total_(total) {}

  /// These two are for a whole warp, and return whether `amount` ends the count. This one adds it only then.
  __device__ bool ends_with(u32 amount) const {
    return end_if(__all_sync(kAllLanes, count_in(ptx::load_acquiring(word_)) == total_ - amount));
  }

  __device__ bool add(u32 amount) const {
    __syncwarp();
    const bool ends = lane_index() == 0 && count_before_adding(amount * kOne) + amount == total_;
    __syncwarp();
    return end_if(__any_sync(kAllLanes, ends));
  }

 private:
  static constexpr u64 kZero = 0x6a09e667f3bcc908;
  static constexpr u64 kOne = 0x9e3779b97f4a7c15;
  static constexpr u64 kOneInverse = 0xf1de83e19937733d;
  static_assert(kOne * kOneInverse == 1);

  __device__ static u64 count_in(u64 word) { return (word - kZero) * kOneInverse; }

  __device__ u64 count_before_adding(u64 addend) const {
    const u64 before = ptx::atomic_add(word_, addend);
    if (count_in(before) < total_) return count_in(before);
    for (u64 seen = before + addend; count_in(seen) >= total_;) {
      const u64 found = ptx::compare_and_swap(word_, seen, kZero);
      seen = found == seen ? kZero : found;
    }
    return count_in(ptx::atomic_add(word_, addend));
  }

  __device__ bool end_if(bool ends) const {
    if (ends) *word_ = kZero;
    return ends;
  }

  u64* word_;
  u32 total_;
};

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

  /// Returns whether this warp arrived last. Then `acc` has become the tile's total.
  __device__ bool complete(BlockAccumulators<kConfig>& acc, Segment segment) const {
    const ArrivalCount count(memory_.counters + u64{segment.tile - schedule_.whole_tiles} * kWarps + warp_,
                             schedule_.k_tiles);
    const bool starts_tile = segment.first_k_tile == 0;
    // In stream-K a tile's start is the end of a run, and so mostly its last part. That need not leave the registers.
    const bool may_stay = kHasStreamK && starts_tile;
    if (!may_stay || !count.ends_with(segment.k_tiles())) {
      Chunk* part = part_of(cta_, starts_tile);
#pragma unroll
      for (int i = 0; i < kChunks; ++i) ptx::store_through_l2(&part[i][lane_index()], acc.chunks[i]);
      if (!count.add(segment.k_tiles())) return false;
    }
    const u32 first_sharer = schedule_.first_sharer(segment.tile, cta_);
    acc.start_sum(may_stay);
    add_parts(acc, bound(first_sharer), bound(may_stay ? cta_ + 1 : first_sharer),
              bound(schedule_.end_sharer(segment.tile, cta_)));
    return true;
  }

 private:
  using Chunk = uint4[kWarpThreads];
  static constexpr int kChunks = BlockAccumulators<kConfig>::kChunks;
  static constexpr u32 kWarps = kConfig.multicast_ctas * kConfig.consumer_warps();
  static constexpr u32 kPartsAtOnce = kChunks < 8 ? 8 / kChunks : 1;  // more gain nothing
  static constexpr bool kHasStreamK = !kConfig.is_sm80();

  /// On Hopper a loop's bounds go into uniform registers, or the widest blocks would spill.
  __device__ static u32 bound(u32 cta) { return kConfig.is_sm80() ? cta : uniform(cta); }

  /// A CTA leaves at most one part that starts its tile, and one that does not.
  __device__ Chunk* part_of(u32 cta, bool starts_tile) const {
    const u64 slot = u64{cta} * 2 + (starts_tile ? 1 : 0);
    return static_cast<Chunk*>(memory_.sums) + (slot * kWarps + warp_) * kChunks;
  }

  /// Those of the CTAs from `begin` to `end`.
  __device__ void add_parts(BlockAccumulators<kConfig>& acc, u32 first_sharer, u32 begin, u32 end) const {
#pragma unroll 1
    for (u32 first = begin; first < end; first += kPartsAtOnce) {
#pragma unroll
      for (u32 i = 0; i < kPartsAtOnce; ++i) {
        // Past the end, the last part is loaded again: without a branch, all the loads are in flight together.
        const u32 cta = min(first + i, end - 1);
        const Chunk* part = part_of(cta, cta == first_sharer);
#pragma unroll
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          const uint4 term = ptx::load_through_l2(&part[chunk][lane_index()]);
          if (first + i < end) acc.add(chunk, term);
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
};

}  // namespace sievemm::kernels
