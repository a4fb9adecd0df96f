// The launches before and after the two products of a layer of experts. A Packet is what a thread moves at once: 16
// bytes where the rows of X and Y allow that, or else an element.
#pragma once

#include "core/routing.hpp"
#include "cuda/device/passes/grid.cuh"
#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/convert.cuh"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

template <class Word, int kCount>
struct alignas(sizeof(Word) * kCount) Packet {
  static constexpr u32 kElements = kCount;

  Word elements[kCount];
};

/// Calls visit(a Packet of that type's elements).
template <Type kType, class Visit>
__device__ void with_packet(bool is_aligned, Visit visit) {
  if constexpr (bytes_of(kType) == 2) {
    is_aligned ? visit(Packet<u16, 8>{}) : visit(Packet<u16, 1>{});
  } else {
    is_aligned ? visit(Packet<u32, 4>{}) : visit(Packet<u32, 1>{});
  }
}

/// A stable sort by expert, so that a token is in the same tile every run. A block takes a stretch of the pairs, but
/// counts all of them, which spares a launch. Its shared memory has two words for each expert, and one for each thread.
class TokenSort {
 public:
  __device__ TokenSort(const Routing& job, u32* memory)
      : job_(job), next_(memory), later_(memory + job.experts), places_(later_ + job.experts) {
    const u32 each = (job.pairs() + gridDim.x - 1) / gridDim.x;
    first_ = min(blockIdx.x * each, job.pairs());
    end_ = min(first_ + each, job.pairs());
    for (u32 word = threadIdx.x; word < 2 * job.experts; word += blockDim.x) memory[word] = 0;
    __syncthreads();
  }

  template <class AnyPacket>
  __device__ void run() const {
    if (first_ == end_) return;
#pragma unroll 8
    for (u32 pair = threadIdx.x; pair < job_.pairs(); pair += blockDim.x) {
      const u32 expert = job_.expert_of(pair);
      if (expert < job_.experts) atomicAdd((pair < first_ ? next_ : later_) + expert, 1U);
    }
    __syncthreads();
    if (threadIdx.x < kWarpThreads) find_starts();
    for (u32 first = first_; first < end_; first += blockDim.x) {
      const u32 count = min(end_ - first, blockDim.x);
      if (threadIdx.x < kWarpThreads) place(first, count);
      __syncthreads();
      copy<AnyPacket>(first, count);
      __syncthreads();
    }
  }

 private:
  /// For one warp. Each lane takes a few experts in a row.
  __device__ void find_starts() const {
    const u32 each = (job_.experts + kWarpThreads - 1) / kWarpThreads;
    const u32 first = lane_index() * each;
    const u32 end = min(first + each, job_.experts);
    u32 own = 0;
    for (u32 expert = first; expert < end; ++expert) own += next_[expert] + later_[expert];
    u32 start = running_sum(own) - own;
    for (u32 expert = first; expert < end; ++expert) {
      next_[expert] += start;
      start = next_[expert] + later_[expert];
      if (blockIdx.x == 0) job_.ends[expert] = static_cast<int>(start);
    }
    __syncwarp();
  }

  /// For one warp.
  __device__ void place(u32 first, u32 count) const {
    for (u32 index = lane_index(); index - lane_index() < count; index += kWarpThreads) {
      const u32 expert = index < count ? job_.expert_of(first + index) : Routing::kNowhere;
      const u32 alike = __match_any_sync(kAllLanes, expert);
      const u32 own = expert < job_.experts ? next_[expert] + __popc(alike & ((1U << lane_index()) - 1)) : expert;
      __syncwarp();
      if (expert < job_.experts && alike >> lane_index() == 1) next_[expert] = own + 1;
      __syncwarp();
      if (index < count) places_[index] = job_.places[first + index] = own;
    }
  }

  /// Warps share out pieces of the rows. A lane has several loads under way.
  template <class AnyPacket>
  __device__ void copy(u32 first, u32 count) const {
    constexpr u32 kAtOnce = 4;
    const u32 packets = job_.columns / AnyPacket::kElements;
    const u32 pieces = (packets + kAtOnce * kWarpThreads - 1) / (kAtOnce * kWarpThreads);
    for (u32 piece = threadIdx.x / kWarpThreads; piece < count * pieces; piece += blockDim.x / kWarpThreads) {
      const u32 place = places_[piece / pieces];
      if (place >= Routing::kStray) continue;
      const u32 token = (first + piece / pieces) / job_.top;
      const auto* from = static_cast<const AnyPacket*>(job_.x) + token * (job_.x_pitch / AnyPacket::kElements);
      auto* to = static_cast<AnyPacket*>(job_.sorted) + place * (job_.sorted_pitch / AnyPacket::kElements);
      const u32 start = piece % pieces * kAtOnce * kWarpThreads + lane_index();
      AnyPacket held[kAtOnce];
#pragma unroll
      for (u32 i = 0; i < kAtOnce; ++i) held[i] = from[min(start + i * kWarpThreads, packets - 1)];
#pragma unroll
      for (u32 i = 0; i < kAtOnce; ++i) {
        if (start + i * kWarpThreads < packets) to[start + i * kWarpThreads] = held[i];
      }
    }
  }

  const Routing& job_;
  u32* next_;   // for each expert, its pairs before the block's; then the place of its next one
  u32* later_;  // its other pairs
  u32* places_;
  u32 first_;
  u32 end_;
};

template <Type kType>
__global__ void sort_tokens(const __grid_constant__ Routing job, const bool is_aligned) {
  extern __shared__ u32 words[];
  if constexpr (ptx::kHasPdl) ptx::allow_next_launch();
  const TokenSort sort(job, words);
  if constexpr (ptx::kHasPdl) ptx::wait_for_previous_launch();
  with_packet<kType>(is_aligned, [&]<class AnyPacket>(AnyPacket) { sort.run<AnyPacket>(); });
}

/// Adds in f32, in the order of the token's pairs. A stray id makes the sum NaN.
template <Type kType, class AnyPacket>
__device__ AnyPacket weighted_sum(const Routing& job, u32 token, u32 packet) {
  constexpr u32 kAtOnce = 4;
  constexpr u32 kElements = AnyPacket::kElements;
  const auto* results = static_cast<const AnyPacket*>(job.sorted) + packet;
  float sums[kElements] = {};
  for (u32 first = 0; first < job.top; first += kAtOnce) {
    u32 places[kAtOnce];
    float shares[kAtOnce];
    AnyPacket terms[kAtOnce];
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      const u32 pair = token * job.top + min(first + i, job.top - 1);
      places[i] = job.places[pair];
      shares[i] = job.shares_are_f32 ? static_cast<const float*>(job.shares)[pair]
                                     : ptx::widen<kType>(static_cast<const u16*>(job.shares)[pair]);
    }
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      terms[i] = results[(places[i] < Routing::kStray ? places[i] : 0) * (job.sorted_pitch / kElements)];
    }
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      if (first + i >= job.top || places[i] == Routing::kNowhere) continue;
      const float share = places[i] == Routing::kStray ? __uint_as_float(0x7fc00000) : shares[i];
#pragma unroll
      for (u32 j = 0; j < kElements; ++j) sums[j] = fmaf(share, ptx::widen<kType>(terms[i].elements[j]), sums[j]);
    }
  }
  AnyPacket total;
#pragma unroll
  for (u32 j = 0; j < kElements; ++j) total.elements[j] = ptx::narrow<kType>({sums[j], 0}).x;
  return total;
}

/// The grid's x shares out a token's columns, and its y the tokens.
template <Type kType>
__global__ void combine_results(const __grid_constant__ Routing job, const bool is_aligned) {
  if constexpr (ptx::kHasPdl) {
    // In this order, so that the next launch finds all SMs alike, and spreads over them.
    ptx::wait_for_previous_launch();
    ptx::allow_next_launch();
  }
  with_packet<kType>(is_aligned, [&]<class AnyPacket>(AnyPacket) {
    const auto packet = static_cast<u32>(thread_in_grid());
    if (packet >= job.columns / AnyPacket::kElements) return;
    for (u32 token = blockIdx.y; token < job.tokens; token += gridDim.y) {
      static_cast<AnyPacket*>(job.y)[token * (job.y_pitch / AnyPacket::kElements) + packet] =
          weighted_sum<kType, AnyPacket>(job, token, packet);
    }
  });
}

}  // namespace sievemm::kernels
