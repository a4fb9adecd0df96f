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
  static_assert(kSlots <= kWarpThreads);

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

  /// For the whole producer warp: waits until the entry fits in one piece, then has TMA fill it. Every
  /// instruction here is taken from a consumer warp on the same scheduler. So the lanes remember one recent entry
  /// each, and a vote counts how many of those can stay.
  __device__ void push(const void* source, u32 bytes, u64 policy) {
    const u32 room = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    const bool wraps = head_ + room > kBytes;
    room_since_ += wraps ? room + kBytes - head_ : room;
    bytes_since_ += bytes;
    if (wraps) head_ = 0;
    const u32 may_stay = min(count_lanes(room_since_ <= kBytes), kSlots - 1);
    const u32 may_fly = max(count_lanes(bytes_since_ <= kMaxInFlight), 1U);
#pragma unroll 1
    for (; next_ - oldest_ > may_stay; ++oldest_) ptx::wait(freed(oldest_), lap(oldest_));
    if (next_ - oldest_ > may_fly) ptx::wait(filled(next_ - may_fly - 1), lap(next_ - may_fly - 1));
    if (ptx::elect()) {
      ptx::store_shared(record(next_), uint2{memory_ + head_, bytes});
      ptx::expect_bytes(filled(next_), bytes);
      ptx::bulk_copy(memory_ + head_, source, bytes, filled(next_), policy);
    }
    if (lane_index() == next_ % kWarpThreads) {
      room_since_ = room;
      bytes_since_ = bytes;
    }
    head_ += room;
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
  u32 head_ = 0;
  u32 next_ = 0;
  u32 oldest_ = 0;  // the first entry that may still be read
  // From the start of this lane's entry to the head. Until it has an entry, more than any limit.
  u32 room_since_ = kBytes + kMaxInFlight;
  u32 bytes_since_ = kBytes + kMaxInFlight;
};

}  // namespace sievemm::kernels
