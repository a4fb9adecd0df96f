#pragma once

#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/ptx/tma.cuh"
#include "cuda/device/scheduler/cta.cuh"

namespace sievemm::kernels {

/// A warpgroup's room for 16-bit results, from which TMA takes them to Y in whole lines while the next tile
/// is multiplied. A warp's own stores would write 32 bytes at a time, and the tensor cores would wait for them.
/// A token has a line of 128 bytes there, or of 64 if Y is gated, swizzled over that width.
template <Config kConfig>
class YStage {
 public:
  static constexpr int kPairs = kConfig.piece_tokens() / 4;

  /// `memory` has the room of all warpgroups.
  __device__ YStage(const ProductArguments& job, u32 memory, u32 warp, bool gated)
      : job_(job),
        room_(memory + warp / kWarpgroupWarps * kConfig.staged_tokens * kSwizzleBytes),
        warp_(warp),
        gated_(gated) {}

  /// For the whole warpgroup, with each piece of 64 rows in turn. The piece starts `offset` tokens after `first_token`.
  __device__ void put(const uint2 (&bits)[kPairs], u32 top, u32 first_token, u32 offset, u32 end_token) const {
    constexpr u32 kTokens = kConfig.staged_tokens;
    const u32 in_stage = offset % kTokens;
    if (in_stage == 0) {
      drain();
      ptx::sync_warpgroup(warp_ / kWarpgroupWarps);
    }
    gated_ ? write<u16>(bits, in_stage) : write<u32>(bits, in_stage);
    const bool ends_group = kConfig.grouped && first_token + offset + kConfig.piece_tokens() >= end_token;
    if (in_stage + kConfig.piece_tokens() < kTokens && !ends_group) return;
    ptx::publish_to_tma();
    ptx::sync_warpgroup(warp_ / kWarpgroupWarps);
    const u32 column = gated_ ? top / 2 : top;
    const u32 token = first_token + offset - in_stage;
    if constexpr (kConfig.grouped) {
      store_own(column, token, min(end_token - token, kTokens));
    } else if (warp_ % kWarpgroupWarps == 0 && ptx::elect()) {
      ptx::store_box(job_.y, column, token, room_);
    }
    __syncwarp();  // or ptxas takes the warp for divergent in the main loop too
  }

  /// The storing thread returns when TMA has read the room. A block must not exit before that.
  __device__ static void drain() { ptx::wait_for_stores(); }

 private:
  __device__ static u32 line_bytes(bool gated) { return gated ? kSwizzleBytes / 2 : kSwizzleBytes; }

  /// Of a byte in one of the first eight lines. The swizzle spreads a warp's four tokens over all banks.
  __device__ u32 address_of(u32 line, u32 byte, bool gated) const {
    return room_ + line * line_bytes(gated) + (byte ^ (gated ? line / 2 : line) * 16);
  }

  /// A Word is what two rows leave.
  template <class Word>
  __device__ void write(const uint2 (&bits)[kPairs], u32 first_line) const {
    constexpr bool kGated = sizeof(Word) == 2;
    const u32 byte = own_row<kConfig>() * (kGated ? 1 : 2);
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const u32 first = address_of(threadIdx.x % 4 * 2 + pair % 2, byte, kGated);
      ptx::store_shared(first + (first_line + pair / 2 * 8) * line_bytes(kGated), static_cast<Word>(bits[pair].x));
    }
  }

  /// The next matrix's tokens follow these. So TMA takes small boxes, and threads the lines that fill none.
  __device__ void store_own(u32 column, u32 token, u32 lines) const {
    constexpr u32 kBox = kConfig.y_box_tokens();
    const u32 boxed = lines / kBox * kBox;
    if (ptx::elect()) {
#pragma unroll 1
      for (u32 line = warp_ % kWarpgroupWarps * kBox; line < boxed; line += kWarpgroupWarps * kBox) {
        ptx::store_box(job_.y, column, token + line, room_ + line * line_bytes(gated_));
      }
    }
    const Output& output = job_.output;
    const u32 thread = ptx::fresh_thread_index() % kWarpgroupThreads;
    const u32 byte = thread % 8 * 16;
    const u32 line = boxed + thread / 8;
    if (line >= lines || byte >= line_bytes(gated_) || column + byte / 2 >= (gated_ ? output.rows / 2 : output.rows)) {
      return;
    }
    u16* first = static_cast<u16*>(output.y.data) + (token + line) * output.y.token_stride + column + byte / 2;
    *reinterpret_cast<uint4*>(first) =
        ptx::load_shared_uint4(address_of(thread / 8, byte, gated_) + boxed * line_bytes(gated_));
  }

  const ProductArguments& job_;
  u32 room_;
  u32 warp_;
  bool gated_;
};

}  // namespace sievemm::kernels
