// A band's accumulators in shared memory, from the tracks to Y. Between two barriers each has one writer, so the order
// of the additions is fixed.
#pragma once

#include "cuda/device/epilogue/epilogue.cuh"
#include "cuda/device/ptx/barrier.cuh"
#include "cuda/layouts/gather/tile.hpp"

namespace sievemm::kernels::gather {

template <int kPlanes>
class BandAccumulators {
 public:
  // What Scaling asks of its accumulators.
  static constexpr int kChunks = kPlanes;
  static constexpr bool kAreIntegers = false;
  __device__ static float value_of(u32 bits) { return __uint_as_float(bits); }

  __device__ BandAccumulators(void* memory, u32 rows)
      : slots_(static_cast<Slot*>(memory)), own_token_(kept(lane_index() / 4 * u32{sizeof(Tokens<1>)})) {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < accumulator_bytes(kPlanes, rows) / sizeof(uint4); i += kThreads)
      static_cast<uint4*>(memory)[i] = {0, 0, 0, 0};
  }

  /// Unless it is 0, moves a lane's accumulators of one track to `slot`.
  __device__ void take(u32 slot, uint4 (&acc)[kPlanes], u32 uint4::* of_track) const {
    if (slot == 0) return;
    Tokens<1>& place = *reinterpret_cast<Tokens<1>*>(reinterpret_cast<u8*>(slots_ + slot) + own_token_);
    Tokens<1> total = place;
#pragma unroll
    for (int plane = 0; plane < kPlanes; ++plane) {
      total.acc[plane] += value_of(acc[plane].*of_track);
      acc[plane].*of_track = 0;
    }
    place = total;
  }

  /// Four threads serve a track, each with two tokens of each plane.
  __device__ static u32 own_track() { return threadIdx.x / 4; }

  /// Leaves the tracks' slots zero for the next tile.
  __device__ void join(Carry carry) const {
    if (carry.tracks == 0) return;
    Tokens<2> total = own_pair(carry.slot);
#pragma unroll 1
    for (u32 track = own_track(); track < own_track() + carry.tracks; ++track) {
      total.add(own_pair(track));
      own_pair(track) = {};
    }
    own_pair(carry.slot) = total;
  }

  /// A warp writes the band's 16 rows from `first` to Y. Each of the cluster's `parts` blocks has a part of
  /// each sum.
  __device__ void finish(const Output& output, const Share& share, u32 first, u32 first_token, u32 parts) const {
    const u32 own = first + lane_index() / 4 * 2;
    const u32 row = own < share.rows ? share.first_row + own : output.rows;
    const Scaling scaling({output}, row);
    Tokens<2> rows[2] = {own_pair(kTracks + own), own_pair(kTracks + own + 1)};
    if (parts > 1) add_from_blocks<1>(rows, own);
    if (parts > 2) add_from_blocks<2>(rows, own);
    if (parts > 4) add_from_blocks<4>(rows, own);
    uint4 chunks[kPlanes];
#pragma unroll
    for (int plane = 0; plane < kPlanes; ++plane) {
      chunks[plane] = {rows[0].bits(0, plane), rows[0].bits(1, plane), rows[1].bits(0, plane), rows[1].bits(1, plane)};
    }
    scaling.apply<BandAccumulators>(chunks, first_token);
    const Patch<2 * kPlanes> patch({output}, row, first_token + lane_index() % 4 * 2);
    uint2 bits[2 * kPlanes];
    Results<kPlanes>(chunks).finish(output, patch, bits);
    patch.store(output, bits);
  }

 private:
  /// Neighbouring tokens, each with all its planes: one load or store.
  template <int kCount>
  struct alignas(sizeof(float) * kCount * kPlanes) Tokens {
    float acc[kCount * kPlanes];

    __device__ u32 bits(int token, int plane) const { return __float_as_uint(acc[token * kPlanes + plane]); }

    __device__ void add(Tokens more) {
#pragma unroll
      for (int i = 0; i < kCount * kPlanes; ++i) acc[i] += more.acc[i];
    }
  };

  struct Slot {
    Tokens<2> pairs[kPlaneTokens / 2];
  };
  static_assert(sizeof(Slot) == u64{kPlanes} * kSlotBytes);

  __device__ Tokens<2>& own_pair(u32 slot) const { return slots_[slot].pairs[threadIdx.x % 4]; }

  /// Doubles the number of blocks whose accumulators `rows` has, in one round trip.
  template <u32 kBlocks>
  __device__ void add_from_blocks(Tokens<2> (&rows)[2], u32 own_row) const {
#pragma unroll
    for (u32 i = 0; i < 2 * kBlocks; ++i) {
      rows[i % 2].add(*ptx::in_block(ptx::rank_in_cluster() ^ (kBlocks + i / 2), &own_pair(kTracks + own_row + i % 2)));
    }
  }

  Slot* slots_;
  u32 own_token_;  // where the lane's is in a slot
};

}  // namespace sievemm::kernels::gather
