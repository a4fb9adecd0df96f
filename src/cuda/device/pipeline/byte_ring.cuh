#pragma once

#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/ptx/tma.cuh"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

/// A queue in shared memory for entries of any size up to its own. Stages would each have to fit a full tile; here a
/// sparse tile takes only its bytes, so more are held, and a dense one slows only itself.
/// Entries are numbered in the order that they are pushed, and one warpgroup reads each.
template <u32 kBytes, u32 kSlots, u32 kAlignment>
class ByteRing {
  static constexpr u32 kSlotBytes = sizeof(uint2) + 2 * ptx::kBarrierBytes;
  /// This, or two entries, keeps memory busy. More would only lengthen its queues, in which X and the partial sums wait
  /// too.
  static constexpr u32 kMaxInFlight = 45'000;
  static constexpr u32 kUnits = kBytes / kAlignment;
  /// A distance along the ring has two halves, both in units. The higher counts the gaps too.
  static constexpr u32 kWithGaps = 0x10000;
  static_assert(kSlots <= kWarpThreads / 2 && 2 * kSlots * kUnits < kWithGaps);

 public:
  static constexpr int kControlBytes = kSlots * kSlotBytes;

  struct Entry {
    u32 address;
    u32 bytes;
  };

  __device__ ByteRing(u32 memory, u32 control) : memory_(memory), control_(control) {}

  __device__ void initialise() const {
#pragma unroll
    for (u32 slot = 0; slot < kSlots; ++slot) {
      ptx::init_barrier(filled(slot), 1);
      ptx::init_barrier(freed(slot), kWarpgroupThreads);
    }
  }

  __device__ bool is_new() const { return next_ == 0; }

  /// For the producer warp, before all else. ptxas would rather look up where shared memory starts for every entry.
  __device__ void pin_addresses() {
    memory_ = uniform(memory_);
    control_ = uniform(control_);
  }

  /// For the whole producer warp. Each of the first `count` lanes names the size of a coming entry, and gets its spot:
  /// where it starts, how many of the entries before it need not have been read by then, and how many not have arrived.
  /// One entry at a time, this would take longer than a sparse tile does to multiply.
  __device__ u32 reserve(u32 bytes, u32 count) {
    const u32 room = lane_index() < count ? (bytes + kAlignment - 1) / kAlignment : 0;
    const u32 sum = running_sum(room);
    u32 end = head_ + sum;
    u32 travelled = travelled_ + sum * (kWithGaps + 1);
    // An entry is in one piece. The first that passes the end leaves a gap there, and takes those behind it along.
#pragma unroll 1
    for (u32 late = __ballot_sync(kAllLanes, end > kUnits); late != 0; late = __ballot_sync(kAllLanes, end > kUnits)) {
      const u32 first = __ffs(static_cast<int>(late)) - 1;
      const u32 start = from_lane(first, end - room);
      end -= lane_index() >= first ? start : 0;
      travelled += lane_index() >= first ? (kUnits - start) * kWithGaps : 0;
    }
    head_ = from_lane(kWarpThreads - 1, end);
    travelled_ = from_lane(kWarpThreads - 1, travelled);

    const u32 own_start = travelled - room * (kWithGaps + 1);
    const auto start_of_earlier = [&](u32 distance) {
      return from_lane(lane_index() - distance, lane_index() + distance < kWarpThreads ? own_start : earlier_starts_);
    };
    u32 may_stay = 0;
    u32 may_fly = 0;
#pragma unroll 5
    for (u32 distance = 1; distance < kSlots; ++distance) {
      const u32 span = travelled - start_of_earlier(distance);
      may_stay += span / kWithGaps <= kUnits ? 1 : 0;
      may_fly += span % kWithGaps <= kMaxInFlight / kAlignment ? 1 : 0;
    }
    earlier_starts_ = from_lane(lane_index() + count, lane_index() < count ? own_start : earlier_starts_);
    return (end - room) | may_stay << 16 | max(may_fly, 1U) << 24;
  }

  /// For the whole producer warp, with each reserved entry in turn: waits for its spot, then has TMA fill it.
  __device__ void push(u32 spot, const void* source, u32 bytes, u64 policy) {
    const u32 address = memory_ + spot % 0x10000 * kAlignment;
    const u32 may_stay = spot >> 16 & 0xff;
    const u32 may_fly = spot >> 24;
#pragma unroll 1
    for (; next_ - oldest_ > may_stay; ++oldest_) ptx::wait(freed(oldest_), lap(oldest_));
    if (next_ - oldest_ > may_fly) ptx::wait(filled(next_ - may_fly - 1), lap(next_ - may_fly - 1));
    if (ptx::elect()) {
      ptx::store_shared(record(next_), uint2{address, bytes});
      ptx::expect_bytes(filled(next_), bytes);
      ptx::bulk_copy(address, source, bytes, filled(next_), policy);
    }
    ++next_;
  }

  /// These two are for whole reading warps.
  __device__ Entry wait_for(u32 entry) const {
    ptx::wait(filled(entry), lap(entry));
    const uint2 words = ptx::load_shared_uint2(record(entry));
    return {uniform(words.x), words.y};
  }

  /// Every lane arrives, as in StageRing. It must have used all that it loaded: an arrival does not wait for loads that
  /// are under way, and TMA can overtake those.
  __device__ void release(u32 entry) const { ptx::arrive(freed(entry)); }

 private:
  __device__ static u32 lap(u32 entry) { return entry / kSlots % 2; }
  __device__ u32 record(u32 entry) const { return control_ + entry % kSlots * kSlotBytes; }
  __device__ u32 filled(u32 entry) const { return record(entry) + sizeof(uint2); }
  __device__ u32 freed(u32 entry) const { return filled(entry) + ptx::kBarrierBytes; }

  u32 memory_;
  u32 control_;
  u32 head_ = 0;            // in units
  u32 travelled_ = 0;       // the distance up to it
  u32 earlier_starts_ = 0;  // the same for the last 32 entries that were reserved, the latest in the last lane
  u32 next_ = 0;
  u32 oldest_ = 0;  // the first entry that may still be read
};

}  // namespace sievemm::kernels
