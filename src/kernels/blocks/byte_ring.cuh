#pragma once

#include "kernels/blocks/warp.cuh"
#include "kernels/ptx/barrier.cuh"
#include "kernels/ptx/bulk_copy.cuh"
#include "kernels/ptx/memory.cuh"

namespace sievemm::kernels {

/// A queue in shared memory for entries of any size up to its own. Stages would each have to fit a full tile; here a
/// sparse tile takes only its bytes, so more are held, and a dense one slows only itself.
/// Entries are numbered in the order that they are pushed, and one warpgroup reads each.
template <u32 kBytes, u32 kSlots, u32 kAlignment>
class ByteRing {
  static constexpr u32 kSlotBytes = sizeof(uint2) + 2 * ptx::kBarrierBytes;
  /// This, or two entries, keeps memory busy. More would only lengthen its queues, in which X and the partial sums wait
  /// too.
  static constexpr u32 kMostInFlight = 45'000;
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
      ptx::init_barrier(freed(slot), kWarpgroupWarps);
    }
  }

  __device__ bool is_new() const { return next_ == 0; }

  /// For the whole loading warp: waits until the entry fits in one piece, then has the copy engine fill it. One thread
  /// that went through the slots in turn could not keep up, so lane i minds slot i.
  __device__ void push(const void* source, u32 bytes, u64 policy) {
    const u32 room = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    if (head_ + room > kBytes) {
      own_.room_since += kBytes - head_;
      head_ = 0;
    }
    own_.room_since += room;
    own_.bytes_since += bytes;
    const bool own_turn = lane_index() == next_ % kSlots;
    const bool in_the_way = own_.occupied && (own_turn || own_.room_since > kBytes);
    const bool is_latest = lane_index() == (next_ - 1) % kSlots;
    const bool must_land = own_.occupied && !own_.landed && !is_latest && own_.bytes_since > kMostInFlight;
    const u32 awaited = in_the_way ? freed(lane_index()) : filled(lane_index());
    // The warp waits as one: lanes that each waited by themselves would not come back together.
    for (u32 lanes = __ballot_sync(kAllLanes, in_the_way || must_land); lanes != 0; lanes &= lanes - 1) {
      const u32 barrier_and_lap = from_lane(__ffs(static_cast<int>(lanes)) - 1, awaited | own_.lap);
      ptx::wait(barrier_and_lap & ~1U, barrier_and_lap & 1);
    }
    own_.occupied = own_.occupied && !in_the_way;
    own_.landed = own_.landed || must_land;
    if (ptx::elect()) {
      ptx::store_shared(record(next_), uint2{memory_ + head_, bytes});
      ptx::expect_bytes(filled(next_), bytes);
      ptx::bulk_copy(memory_ + head_, source, bytes, filled(next_), policy);
    }
    if (own_turn)
      own_ = {.occupied = true, .landed = false, .lap = lap(next_), .room_since = room, .bytes_since = bytes};
    head_ += room;
    ++next_;
  }

  /// These two are for whole reading warps.
  __device__ Entry wait_for(u32 entry) const {
    ptx::wait(filled(entry), lap(entry));
    const uint2 words = ptx::load_shared_uint2(record(entry));
    return {uniform(words.x), words.y};
  }

  __device__ void release(u32 entry) const {
    __syncwarp();
    if (lane_index() == 0) ptx::arrive(freed(entry));
  }

 private:
  /// What a loading lane knows of the entry in its slot. The counts run from that entry's start to the head.
  struct Slot {
    bool occupied;
    bool landed;
    u32 lap;
    u32 room_since;
    u32 bytes_since;
  };

  __device__ static u32 lap(u32 entry) { return entry / kSlots % 2; }
  __device__ u32 record(u32 entry) const { return control_ + entry % kSlots * kSlotBytes; }
  __device__ u32 filled(u32 entry) const { return record(entry) + sizeof(uint2); }
  __device__ u32 freed(u32 entry) const { return filled(entry) + ptx::kBarrierBytes; }

  u32 memory_;
  u32 control_;
  u32 head_ = 0;
  u32 next_ = 0;
  Slot own_{};
};

}  // namespace sievemm::kernels
