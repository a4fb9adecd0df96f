// Rounds X to 8 bits, with a scale for each token.
#pragma once

#include "cuda/device/passes/round_tokens_arguments.hpp"
#include "cuda/device/pipeline/prefetch_gate.cuh"
#include "cuda/device/ptx/convert.cuh"

namespace sievemm::kernels {

/// Neighbouring elements of a token. Past its end they are 0.
template <Type kType>
class Packet {
  static constexpr int kCount = RoundTokensArguments::kPacket;
  static constexpr int kBytes = bytes_of(kType);

 public:
  __device__ Packet(const RoundTokensArguments& job, u32 token, u32 index) {
    const u8* first = static_cast<const u8*>(job.x) + (u64{token} * job.columns + u64{index} * kCount) * kBytes;
    if (job.is_aligned) {
#pragma unroll
      for (int i = 0; i < kBytes / 2; ++i) {
        if (index * kCount >= job.columns) break;
        const uint4 vector = reinterpret_cast<const uint4*>(first)[i];
        words_[4 * i] = vector.x, words_[4 * i + 1] = vector.y, words_[4 * i + 2] = vector.z,
                   words_[4 * i + 3] = vector.w;
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount * kBytes / 2; ++i) {
      if (index * kCount + i * 2 / kBytes < job.columns)
        words_[i / 2] |= u32{reinterpret_cast<const u16*>(first)[i]} << i % 2 * 16;
    }
  }

  __device__ float at(int i) const {
    return ptx::widen<kType>(kBytes == 4 ? words_[i] : words_[i / 2] >> i % 2 * 16 & 0xffff);
  }

  /// The bits of the largest magnitude, as an f32. They are ordered as the numbers are, with NaN above Inf.
  __device__ u32 largest() const {
    constexpr u32 kMagnitudes = kBytes == 4 ? 0x7fffffff : 0x7fff7fff;
    u32 most = 0;
#pragma unroll
    for (const u32 word : words_)
      most = kBytes == 4 ? max(most, word & kMagnitudes) : __vmaxu2(most, word & kMagnitudes);
    return kBytes == 4 ? most : __float_as_uint(ptx::widen<kType>(max(most >> 16, most & 0xffff)));
  }

 private:
  u32 words_[kCount * kBytes / 4] = {};
};

/// For the whole block. `room` has a word for each warp.
inline __device__ u32 largest_in_block(u32 value, u32* room) {
  constexpr u32 kWarps = RoundTokensArguments::kThreads / kWarpThreads;
  value = __reduce_max_sync(kAllLanes, value);
  __syncthreads();  // the last call's words are read
  if (lane_index() == 0) room[threadIdx.x / kWarpThreads] = value;
  __syncthreads();
  return __reduce_max_sync(kAllLanes, room[lane_index() % kWarps]);
}

inline __device__ float shared_scale(const RoundTokensArguments& job, u32* room) {
  if (job.shared_count <= 1) return job.shared_count == 1 ? job.shared_scales[0] : 0;
  float largest = 0;
  for (u32 i = threadIdx.x; i < job.shared_count; i += RoundTokensArguments::kThreads)
    largest = fmaxf(largest, job.shared_scales[i]);
  return __uint_as_float(largest_in_block(__float_as_uint(largest), room));
}

template <Type kTo, Type kFrom>
__device__ void store_rounded(const RoundTokensArguments& job, u32 token, u32 index, const Packet<kFrom>& packet,
                              float scale) {
  constexpr int kCount = RoundTokensArguments::kPacket;
  u32 words[2] = {};
#pragma unroll
  for (int i = 0; i < kCount; i += 2)
    words[i / 4] |= (ptx::narrow<kTo>({packet.at(i) / scale, packet.at(i + 1) / scale}).x & 0xffff) << i % 4 * 8;
  u8* first = job.rounded + u64{token} * job.columns + u64{index} * kCount;
  if (job.is_aligned) {
    *reinterpret_cast<uint2*>(first) = {words[0], words[1]};
    return;
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (index * kCount + i < job.columns) first[i] = static_cast<u8>(words[i / 4] >> i % 4 * 8);
  }
}

/// Each block reads a whole token for its scale, and rounds a slice of it. A token with a NaN or an Inf gets a scale
/// of NaN, since saturating would hide it. Under PDL the product behind starts meanwhile, and loads its weights.
template <Type kFrom, Type kTo>
__global__ void __launch_bounds__(RoundTokensArguments::kThreads, 2) round_tokens(const RoundTokensArguments job) {
  constexpr u32 kThreads = RoundTokensArguments::kThreads;
  constexpr float kLargestFloat = kTo == Type::e4m3 ? 448 : 57344;
  constexpr float kLimit = kTo == Type::s8 ? 127 : kLargestFloat;
  constexpr u32 kInfinity = 0x7f800000;
  extern __shared__ u32 room[];

  if constexpr (ptx::kHasPdl) ptx::allow_next_launch();
  const u32 packets = (job.columns + RoundTokensArguments::kPacket - 1) / RoundTokensArguments::kPacket;
  const u32 slice_packets = (packets + job.slices - 1) / job.slices;
  const u32 first = blockIdx.x % job.slices * slice_packets + threadIdx.x;
  const u32 end = min(first - threadIdx.x + slice_packets, packets);
  const u32 first_token = blockIdx.x / job.slices;
  if constexpr (ptx::kHasPdl) {
    if (first_token >= job.tokens) return keep_sm_taken();
    ptx::wait_for_previous_launch();
  }

  const float shared = shared_scale(job, room);
  for (u32 token = first_token; token < job.tokens; token += (gridDim.x + job.slices - 1) / job.slices) {
    Packet<kFrom> own(job, token, first);
    u32 largest = 0;
    for (u32 index = threadIdx.x; index < packets; index += 4 * kThreads) {
      const Packet<kFrom> four[] = {{job, token, index},
                                    {job, token, index + kThreads},
                                    {job, token, index + 2 * kThreads},
                                    {job, token, index + 3 * kThreads}};
      largest = max(max(largest, max(four[0].largest(), four[1].largest())), max(four[2].largest(), four[3].largest()));
    }
    largest = largest_in_block(largest, room);
    float scale = job.shared_count > 0 ? shared : fmaxf(__uint_as_float(largest) / kLimit, 0x1p-126F);
    if (largest >= kInfinity) scale = __uint_as_float(kInfinity | 1U << 22);
    if (first == 0) job.scales[token] = scale;
    if (job.rounded == nullptr) continue;
    for (u32 index = first; index < end; index += kThreads) {
      if (index != first) own = {job, token, index};
      store_rounded<kTo>(job, token, index, own, scale);
    }
  }
}

}  // namespace sievemm::kernels
