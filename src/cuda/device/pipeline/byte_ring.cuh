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
  /// A slot has the entry's address and size, and the barriers `filled` and `freed`.
  static constexpr u32 kSlotBytes = sizeof(uint2) + 2 * ptx::kBarrierBytes;
  static constexpr u32 kFilled = sizeof(uint2);
  static constexpr u32 kFreed = kFilled + ptx::kBarrierBytes;
  static_assert(2 * kSlots <= kWarpThreads);

 public:
  static constexpr int kControlBytes = kSlots * kSlotBytes;

  struct Entry {
    u32 address;
    u32 bytes;
  };

  /// For the whole producer warp. It has some 500 cycles for a sparse tile, and beside busy consumers each branch or
  /// wait takes it about 50. So each lane watches one barrier, and one test covers all that an entry must wait for.
  class Producer {
   public:
    /// Without uniform(), ptxas would look up where shared memory starts for every entry.
    __device__ explicit Producer(const ByteRing& ring)
        : memory_(uniform(ring.memory_)),
          control_(uniform(ring.control_)),
          own_slot_(lane_index() / 2 * kSlotBytes),
          guards_room_(lane_index() % 2 == 0),
          barrier_(control_ + own_slot_ + (guards_room_ ? kFreed : kFilled)) {}

    /// Waits until the entry fits in one piece, then has TMA fill it.
    __device__ void push(const void* source, u32 bytes, u64 policy) {
      const u32 room = (bytes + kAlignment - 1) / kAlignment * kAlignment;
      const bool wraps = head_ + room > kBytes;
      const u32 start = wraps ? 0 : head_;
      const u32 claim = guards_room_ ? room : min(room, kMaxInFlight / 2);
      slack_ -= static_cast<int>(claim + (guards_room_ && wraps ? kBytes - head_ : 0));
      const bool takes_own_slot = slot_ == own_slot_;
      const bool is_due = takes_own_slot || slack_ < 0;
      if (is_due) ptx::wait(barrier_, lap_);
      ptx::sync_producer_warp();
      if (ptx::elect()) {
        ptx::store_shared(control_ + slot_, uint2{memory_ + start, bytes});
        ptx::expect_bytes(control_ + slot_ + kFilled, bytes);
        ptx::bulk_copy(memory_ + start, source, bytes, control_ + slot_ + kFilled, policy);
      }
      if (is_due || lane_index() >= 2 * kSlots) slack_ = kNoEntry;
      if (takes_own_slot) {
        slack_ = static_cast<int>((guards_room_ ? kBytes : kMaxInFlight) - claim);
        lap_ ^= 1;
      }
      head_ = start + room;
      slot_ = slot_ + kSlotBytes == kControlBytes ? 0 : slot_ + kSlotBytes;
    }

   private:
    /// This, or two entries, keeps memory busy. More would only lengthen its queues, in which X and the partial sums
    /// wait too.
    static constexpr u32 kMaxInFlight = 45'000;
    static constexpr int kNoEntry = 0x7fffffff;

    u32 memory_;
    u32 control_;
    u32 head_ = 0;
    u32 slot_ = 0;  // of the next entry, in bytes

    // A pair of lanes follows the latest entry of one slot. One waits until it has been read, before its room is taken
    // again. The other waits until it has arrived, before too many bytes are in flight.
    u32 own_slot_;
    bool guards_room_;
    u32 barrier_;
    u32 lap_ = 1;
    int slack_ = kNoEntry;  // the bytes that may be pushed before that
  };

  __device__ ByteRing(u32 memory, u32 control) : memory_(memory), control_(control) {}

  __device__ void initialise() const {
#pragma unroll
    for (u32 entry = 0; entry < kSlots; ++entry) {
      ptx::init_barrier(slot(entry) + kFilled, 1);
      ptx::init_barrier(slot(entry) + kFreed, kWarpgroupThreads);
    }
  }

  /// These two are for whole reading warps.
  __device__ Entry wait_for(u32 entry) const {
    ptx::wait(slot(entry) + kFilled, entry / kSlots % 2);
    const uint2 words = ptx::load_shared_uint2(slot(entry));
    return {uniform(words.x), words.y};
  }

  /// Every lane arrives, as in StageRing. It must have used all that it loaded: an arrival does not wait for loads that
  /// are under way, and TMA can overtake those.
  __device__ void release(u32 entry) const { ptx::arrive(slot(entry) + kFreed); }

 private:
  __device__ u32 slot(u32 entry) const { return control_ + entry % kSlots * kSlotBytes; }

  u32 memory_;
  u32 control_;
};

}  // namespace sievemm::kernels
