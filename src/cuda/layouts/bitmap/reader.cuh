// Expands a thread's share of a bitmap's tile in shared memory into the register operand of wgmma or mma. A TileReader
// takes the fragments in turn, in unrolled loops:
//
//   load(fragment)            the part that reads the tile
//   expand(fragment, loaded)  the rest, which gives the four cells
//   renumber<cells>()         after so many cells, numbers those that follow from 0 again, so that a loop need not be
//                             unrolled
#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/device/ptx/arithmetic.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/layouts/bitmap/runs.hpp"

namespace sievemm::kernels::bitmap {

template <int kElementBytes, int kCellCount = kCells>
class TileReader;

/// What the readers of all sizes know of their run.
template <int kElementBytes, int kCellCount = kCells>
class RunCursor {
 public:
  /// What a reader keeps from tile to tile.
  struct Tables {};

  template <int kCount>
  __device__ void renumber() {
    constexpr int kBits = kCount * kFormat.cell_columns();
    const auto code = [&](int word) { return word < kCodeWords ? codes_[word] : 0; };
#pragma unroll
    for (int i = 0; i < kCodeWords; ++i) {
      codes_[i] = __funnelshift_r(code(i + kBits / 32), code(i + kBits / 32 + 1), kBits % 32);
    }
  }

 protected:
  static constexpr Format kFormat{kElementBytes, kCellCount};
  static constexpr int kCodeWords = kFormat.code_bytes() / kWordBytes;

  RunCursor() = default;

  __device__ RunCursor(u32 tile, u32 bytes, u32 thread)
      : words_(tile + kFormat.words_offset()), wrap_(kFormat.wrap_bytes(bytes)) {
    const u32 code = tile + thread * kFormat.code_bytes();
    if constexpr (kCodeWords == 2) {
      const uint2 two = ptx::load_shared_uint2(code);
      codes_[0] = two.x;
      codes_[1] = two.y;
    }
#pragma unroll
    for (int i = 0; i + 4 <= kCodeWords; i += 4) {
      const uint4 four = ptx::load_shared_uint4(code + i * kWordBytes);
      codes_[i] = four.x;
      codes_[i + 1] = four.y;
      codes_[i + 2] = four.z;
      codes_[i + 3] = four.w;
    }
    const u32 start = ptx::load_shared_u16(tile + kFormat.starts_offset() + thread * 2);
    position_ = start / kWordBytes * kWordBytes;
    phase_ = start % kWordBytes;
    word_ = ptx::load_shared_u32(words_ + position_);
  }

  /// Moves to a position that may have passed the end, and loads its word. Within a fragment the steps add up
  /// unwrapped: wrapping beside that chain, not in it, lets the four loads issue sooner. A cell that takes no new word
  /// reads the old one again, which takes fewer instructions than a predicate.
  __device__ u32 move_to(u32 unwrapped) {
    position_ = min(unwrapped, unwrapped - wrap_);
    return ptx::load_shared_u32(words_ + position_);
  }

  u32 words_;
  u32 wrap_;
  u32 codes_[kCodeWords];
  u32 position_;
  u32 phase_;  // how far into its word the run is
  u32 word_;
};

/// One funnel brings a cell's nonzeros to the lowest bytes, and one permutation spreads them among zeros.
template <>
class TileReader<1> : public RunCursor<1> {
 public:
  TileReader() = default;
  __device__ TileReader(Tables /*tables*/, u32 tile, u32 bytes, u32 thread) : RunCursor(tile, bytes, thread) {}

  /// `zeros` is a cell without a nonzero.
  __device__ uint4 load(int fragment, u32 zeros = 0) {
    u32 cells[kFragmentCells];
    const u32 first = position_;
#pragma unroll
    for (int i = 0; i < kFragmentCells; ++i) {
      const int bit = Runs<u8>::bit_of(kFragmentCells * fragment + i, 0);
      const u32 selector = spreading_selector(codes_[bit / 32] >> bit / 16 % 2 * 16, bit % 16);
      const u32 before = phase_;
      phase_ += nonzeros_in(selector);
      const u32 next = move_to(first + (phase_ & ~(kWordBytes - 1)) * (kStepBytes / kWordBytes));
      cells[i] = ptx::permute(ptx::bytes_from(word_, next, before), zeros, selector);
      word_ = next;
    }
    phase_ %= kWordBytes;
    return {cells[0], cells[1], cells[2], cells[3]};
  }

  __device__ static uint4 expand(int /*fragment*/, uint4 cells) { return cells; }
};

/// One field of decoding(), as eight bytes that one instruction looks four codes up in.
class DecodingTable {
 public:
  __device__ explicit DecodingTable(u8 Decoding::* field)
      // threadIdx.y is 0, but ptxas can't know. It would load a known constant again before every use.
      : low_(four_entries(field, 0) + threadIdx.y), high_(four_entries(field, 4)) {}

  __device__ void keep() { low_ = kept(low_); }

  __device__ u32 look_up(u32 nibbles) const { return ptx::permute(low_, high_, nibbles); }

 private:
  static constexpr u32 four_entries(u8 Decoding::* field, u32 first) {
    u32 bytes = 0;
    for (u32 i = 0; i < 4; ++i) bytes |= u32{decoding(first + i).*field} << 8 * i;
    return bytes;
  }

  u32 low_;
  u32 high_;
};

template <int kCellCount>
class TileReader<2, kCellCount> : public RunCursor<2, kCellCount> {
  using Cursor = RunCursor<2, kCellCount>;
  using Cursor::codes_;
  using Cursor::phase_;
  using Cursor::word_;

 public:
  struct Tables {
    DecodingTable seeds{&Decoding::seed};
    DecodingTable takes_word{&Decoding::takes_word};

    __device__ void keep() {
      seeds.keep();
      takes_word.keep();
    }
  };

  TileReader() = default;
  __device__ TileReader(const Tables& tables, u32 tile, u32 bytes, u32 thread)
      : Cursor(tile, bytes, thread), tables_(tables) {}

  /// The word of each of the four pairs.
  __device__ uint4 load(int fragment) {
    u32 words[kFragmentCells];
    u32 unwrapped = this->position_;
#pragma unroll
    for (int i = 0; i < kFragmentCells; ++i) {
      const int pair = kFragmentCells * fragment + i;
      const u32 steps = tables_.takes_word.look_up(nibbles_around(pair));
      unwrapped = ptx::multiply_add_byte(steps, byte_of(pair), kStepBytes, unwrapped);
      words[i] = this->move_to(unwrapped);
    }
    return {words[0], words[1], words[2], words[3]};
  }

  __device__ uint4 expand(int fragment, uint4 words) {
    return {expand_pair(4 * fragment, words.x), expand_pair(4 * fragment + 1, words.y),
            expand_pair(4 * fragment + 2, words.z), expand_pair(4 * fragment + 3, words.w)};
  }

  template <int kCount>
  __device__ void renumber() {
    phase_ = codes_[(kCount - 1) / 16] >> ((kCount - 1) % 16 * 2 + 1);
    Cursor::template renumber<kCount>();
  }

 private:
  /// The three bits of this pair and of three more, every second one, a nibble each. The four share the result.
  __device__ u32 nibbles_around(int pair) const {
    const u32 before = pair < 16 ? phase_ << 31 : codes_[pair / 16 - 1];
    const u32 own = codes_[pair / 16];
    const u32 aligned = pair % 2 == 0 ? __funnelshift_l(before, own, 1) : own >> 1;
    const u32 nibbles = aligned & 0x77777777;
    return pair / 8 % 2 == 0 ? nibbles : ptx::permute(nibbles, 0, 0x32);
  }

  __device__ static int byte_of(int pair) { return pair / 2 % 4; }

  __device__ u32 expand_pair(int pair, u32 word) {
    const u32 seeds = tables_.seeds.look_up(nibbles_around(pair));
    const u32 carried = word_ << 16;
    word_ = word;
    return ptx::permute(carried, word, ptx::multiply_add_byte(seeds, byte_of(pair), kSeedFactor, kSeedAddend));
  }

  Tables tables_;
};

template <>
class TileReader<4> : public RunCursor<4> {
 public:
  TileReader() = default;
  __device__ TileReader(Tables /*tables*/, u32 tile, u32 bytes, u32 thread) : RunCursor(tile, bytes, thread) {}

  __device__ uint4 load(int fragment) {
    u32 unwrapped = position_;
    const int first = kFragmentCells * fragment;
    return {take(first, unwrapped), take(first + 1, unwrapped), take(first + 2, unwrapped), take(first + 3, unwrapped)};
  }

  __device__ static uint4 expand(int /*fragment*/, uint4 cells) { return cells; }

  /// In place of both: the cells of one column in the thread's two rows.
  __device__ uint2 load_half(int half) {
    u32 unwrapped = position_;
    return {take(2 * half, unwrapped), take(2 * half + 1, unwrapped)};
  }

 private:
  __device__ u32 take(int cell, u32& unwrapped) {
    const bool is_nonzero = (codes_[cell / 32] >> cell % 32 & 1) != 0;
    const u32 weight = is_nonzero ? word_ : 0;
    if (is_nonzero) unwrapped += kStepBytes;
    word_ = move_to(unwrapped);
    return weight;
  }
};

/// The Reader of register_weights.cuh, for weights that need no converting.
template <int kElementBytes>
class Reader : public TileReader<kElementBytes> {
 public:
  Reader() = default;
  __device__ Reader(const TiledMatrix& /*w*/, u32 /*row*/) {}

  __device__ void open(u32 tile, u32 bytes, u32 thread, u32 /*left*/) {
    static_cast<TileReader<kElementBytes>&>(*this) = {tables_, tile, bytes, thread};
  }

  __device__ static void finish(uint4* /*chunks*/, int /*count*/) {}

 private:
  typename TileReader<kElementBytes>::Tables tables_;
};

}  // namespace sievemm::kernels::bitmap
