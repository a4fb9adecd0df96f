#pragma once

#include "cuda/device/epilogue/elements.cuh"
#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/ptx/tma.cuh"
#include "cuda/device/scheduler/cta.cuh"

namespace sievemm::kernels {

/// A warpgroup's room for 16-bit results, from which TMA takes them to Y in whole lines while the next tile
/// is multiplied. A warp's own stores would write 32 bytes at a time, and the tensor cores would wait for them.
/// A token has a line of 128 bytes there, or of 64 if Y is gated, swizzled over that width. Where Y is transposed, each
/// piece is a box of its own, with a line for each row.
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
    if (in_stage == 0) wait_for_room();
    gated_ ? write<u16>(bits, in_stage) : write<u32>(bits, in_stage);
    const bool ends_group = kConfig.grouped && first_token + offset + kConfig.piece_tokens() >= end_token;
    if (in_stage + kConfig.piece_tokens() < kTokens && !ends_group) return;
    publish();
    const u32 column = gated_ ? top / 2 : top;
    const u32 token = first_token + offset - in_stage;
    if constexpr (kConfig.grouped) {
      store_own(column, token, min(end_token - token, kTokens));
    } else if (warp_ % kWarpgroupWarps == 0 && ptx::elect()) {
      ptx::store_box(job_.y, column, token, room_);
    }
    __syncwarp();  // or ptxas takes the warp for divergent in the main loop too
  }

  /// The same for Staging::rows.
  __device__ void put_rows(const uint2 (&bits)[kPairs], u32 top, u32 first_token, u32 offset) const {
    const u32 in_stage = offset % kConfig.staged_tokens;
    if (in_stage == 0) wait_for_room();
    write_rows(bits, room_ + in_stage * kSwizzleBytes);
    if (in_stage + kConfig.piece_tokens() < kConfig.staged_tokens) return;
    publish();
    if (warp_ % kWarpgroupWarps == 0 && ptx::elect()) {
#pragma unroll 1
      for (u32 token = 0; token < kConfig.staged_tokens; token += kConfig.piece_tokens()) {
        ptx::store_box(job_.y, first_token + offset - in_stage + token, top, room_ + token * kSwizzleBytes);
      }
    }
    __syncwarp();
  }

  /// The storing thread returns when TMA has read the room. A block must not exit before that.
  __device__ static void drain() { ptx::wait_for_stores(); }

 private:
  __device__ void wait_for_room() const {
    drain();
    ptx::sync_warpgroup(warp_ / kWarpgroupWarps);
  }

  __device__ void publish() const {
    ptx::publish_to_tma();
    ptx::sync_warpgroup(warp_ / kWarpgroupWarps);
  }

  __device__ static u32 line_bytes(bool gated) { return gated ? kSwizzleBytes / 2 : kSwizzleBytes; }

  /// Of a byte in one of the first eight lines. The swizzle spreads a warp's four tokens over all banks.
  __device__ u32 address_of(u32 line, u32 byte, bool gated) const {
    return room_ + line * line_bytes(gated) + (byte ^ (gated ? line / 2 : line) * 16);
  }

  /// A Word is what two rows leave.
  template <class Word>
  __device__ void write(const uint2 (&bits)[kPairs], u32 first_line) const {
    constexpr bool kGated = sizeof(Word) == 2;
    const u32 byte = own_row() * (kGated ? 1 : 2);
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const u32 first = address_of(threadIdx.x % 4 * 2 + pair % 2, byte, kGated);
      ptx::store_shared(first + (first_line + pair / 2 * 8) * line_bytes(kGated), static_cast<Word>(bits[pair].x));
    }
  }

  /// Half of a warp starts with its odd rows, since the even ones alone share half of the banks.
  __device__ void write_rows(const uint2 (&bits)[kPairs], u32 box) const {
    constexpr u32 kLineBytes = 2 * kConfig.piece_tokens();
    const u32 even = own_row();
#pragma unroll
    for (u32 turn = 0; turn < 2; ++turn) {
      const u32 row = even + (even / 8 + turn) % 2;
      const u32 swizzle = row * kLineBytes / kSwizzleBytes * 16 % kLineBytes;
      const u32 first = row * kLineBytes + swizzle + threadIdx.x % 4 * 4;
#pragma unroll
      for (int pair = 0; pair < kPairs; pair += 2) {
        ptx::store_shared(box + (first ^ pair * 8), tokens_of_row(bits, pair, row % 2));
      }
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
