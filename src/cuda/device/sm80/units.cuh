// The ways in which the sm80 kernel multiplies. A unit loads one round of X, and of a dense W, from a panel, and adds a
// strip of 16 rows times a group of 8 tokens to a chunk of accumulators. All leave the accumulators in the same layout.
#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/device/ptx/mma.cuh"
#include "cuda/device/sm80/panel.cuh"
#include "cuda/device/sm80/warp_coord.cuh"

namespace sievemm::kernels {

/// A thread's share of one strip, for one instruction.
template <int kWords>
struct Strip {
  u32 words[kWords];
  u32 metadata;  ///< of a 2:4 W
};

template <Config kConfig>
struct TensorCores {
  static constexpr Sm80Config kSm80{kConfig};
  static constexpr Type kW = kConfig.operands.w;
  static constexpr Type kX = kConfig.operands.x;
  static constexpr bool kIsSparse = kConfig.operands.is_sparse();
  static constexpr int kGroupWords = kSm80.chunks_of(kConfig.instruction.k);
  static constexpr int kStripWords = kIsSparse ? kGroupWords : 2 * kGroupWords;
  static constexpr int kXWords = kSm80.instructions().n * kGroupWords;
  using Lines = Panel<kSm80.chunks_of(kConfig.columns)>;
  using Coord = WarpCoord<kConfig>;

  __device__ static void load_x(u32* words, u32 panel, u32 round) {
    constexpr int kInFours = kXWords / 4 * 4;
    const u32 square = lane_index() / 8;
    const u32 line = Coord::token() + square / kGroupWords * kGroupTokens + lane_index() % 8;
    const auto address = [&](u32 word) {
      return panel + Lines::offset({line, word / kGroupWords * kGroupTokens},
                                   {Coord::chunk() + square % kGroupWords, round * kGroupWords});
    };
#pragma unroll
    for (int word = 0; word < kInFours; word += 4) ptx::load_squares<4>(words + word, address(word));
    if constexpr (kXWords % 4 >= 2) ptx::load_squares<2>(words + kInFours, address(kInFours));
    if constexpr (kXWords % 2 == 1) ptx::load_squares<1>(words + kXWords - 1, address(kXWords - 1));
  }

  __device__ static void load_w(u32* words, u32 panel, u32 strip, u32 round) {
    const Index line{Coord::row() + lane_index() % kStripRows, strip * kStripRows};
    const Index chunk{Coord::chunk() + lane_index() / kStripRows % kGroupWords, round * kGroupWords};
    ptx::load_squares<kStripWords>(words, panel + Lines::offset(line, chunk));
  }

  __device__ static Strip<kStripWords> prepare(const Strip<kStripWords>& w) { return w; }

  /// fp8 accumulators leave the tensor cores after each instruction: four additions hide behind it, and need no second
  /// set of accumulators.
  __device__ static void multiply(BlockAccumulators<kConfig>& acc, int chunk, const Strip<kStripWords>& w,
                                  const u32* x) {
    uint4 recent = {0, 0, 0, 0};
    uint4& target = kConfig.operands.promotes ? recent : acc.chunks[chunk];
    if constexpr (kIsSparse) {
      ptx::sparse_mma<kW, kX, kGroupWords>(target, w.words, x, w.metadata);
    } else {
      ptx::mma<kW, kX, kGroupWords>(target, w.words, x);
    }
    if constexpr (kConfig.operands.promotes) acc.add(chunk, recent);
  }
};

/// fp8 where mma lacks it: each word widens to two, and each instruction becomes two in f16.
template <Config kConfig>
struct WidenedFp8 : TensorCores<kConfig> {
  using Narrow = TensorCores<kConfig>;
  static constexpr int kGroupWords = 2 * Narrow::kGroupWords;
  static constexpr int kXWords = 2 * Narrow::kXWords;

  __device__ static void load_x(u32* words, u32 panel, u32 round) {
    u32 bytes[Narrow::kXWords];
    Narrow::load_x(bytes, panel, round);
#pragma unroll
    for (int i = 0; i < kXWords; i += 2) widen<Narrow::kX>(bytes[i / 2], words[i], words[i + 1]);
  }

  __device__ static Strip<8> prepare(const Strip<4>& w) {
    Strip<8> wide{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      widen<Narrow::kW>(w.words[i], wide.words[i / 2 * 4 + i % 2], wide.words[i / 2 * 4 + i % 2 + 2]);
    }
    if constexpr (Narrow::kIsSparse) {
      // A pair of lanes has a row each, and needs half of both rows each.
      const u32 other = from_lane(lane_index() ^ 1, w.metadata);
      wide.metadata = ptx::permute(w.metadata, other, lane_index() % 2 == 0 ? 0x5410 : 0x3276);
    }
    return wide;
  }

  __device__ static void multiply(BlockAccumulators<kConfig>& acc, int chunk, const Strip<8>& w, const u32* x) {
    if constexpr (Narrow::kIsSparse) {
      ptx::sparse_mma<Type::f16, Type::f16, 4, 0>(acc.chunks[chunk], w.words, x, w.metadata);
      ptx::sparse_mma<Type::f16, Type::f16, 4, 1>(acc.chunks[chunk], w.words + 4, x + 4, w.metadata);
    } else {
      ptx::mma<Type::f16, Type::f16, 2>(acc.chunks[chunk], w.words, x);
      ptx::mma<Type::f16, Type::f16, 2>(acc.chunks[chunk], w.words + 4, x + 2);
    }
  }

 private:
  /// Lane t of four has elements 4t to 4t + 3, where f16 wants 2t and 2t + 1, then the same 8 later. In a dense product
  /// that only reorders k, alike in W and X. 2:4 groups pin the order, so there the lanes exchange.
  template <Type kType>
  __device__ static void widen(u32 bytes, u32& first, u32& second) {
    if constexpr (Narrow::kIsSparse) {
      const u32 source = lane_index() / 4 * 4 + lane_index() % 4 / 2;
      const u32 early = from_lane(source, bytes);
      bytes = ptx::permute(early, from_lane(source + 2, bytes), lane_index() % 2 == 0 ? 0x5410 : 0x7632);
    }
    first = ptx::to_f16_pair<kType, 0>(bytes);
    second = ptx::to_f16_pair<kType, 1>(bytes);
  }
};

/// f32 with all its bits. A thread loads four columns of each of its rows and tokens at once.
template <Config kConfig>
struct CudaCores {
  static constexpr int kGroupWords = 8;
  static constexpr int kStripWords = 8;
  static constexpr int kXWords = Sm80Config{kConfig}.instructions().n * kGroupWords;
  using Lines = Panel<Sm80Config{kConfig}.chunks_of(kConfig.columns)>;
  using Coord = WarpCoord<kConfig>;

  __device__ static void load_x(u32* words, u32 panel, u32 round) {
#pragma unroll
    for (u32 word = 0; word < kXWords; word += 4) {
      load(words + word, panel,
           {Coord::token() + lane_index() % 4 * 2, word / kGroupWords * kGroupTokens + word / 4 % 2}, round);
    }
  }

  __device__ static void load_w(u32* words, u32 panel, u32 strip, u32 round) {
    load(words, panel, {Coord::row() + lane_index() / 4, strip * kStripRows}, round);
    load(words + 4, panel, {Coord::row() + lane_index() / 4, strip * kStripRows + 8}, round);
  }

  __device__ static Strip<kStripWords> prepare(const Strip<kStripWords>& w) { return w; }

  __device__ static void multiply(BlockAccumulators<kConfig>& acc, int chunk, const Strip<kStripWords>& w,
                                  const u32* x) {
    const auto add = [](u32 sum, u32 a, u32 b) {
      return __float_as_uint(fmaf(__uint_as_float(a), __uint_as_float(b), __uint_as_float(sum)));
    };
    uint4& sum = acc.chunks[chunk];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sum = {add(sum.x, w.words[i], x[i]), add(sum.y, w.words[i], x[4 + i]), add(sum.z, w.words[4 + i], x[i]),
             add(sum.w, w.words[4 + i], x[4 + i])};
    }
  }

 private:
  __device__ static void load(u32* words, u32 panel, Index line, u32 round) {
    const uint4 four = ptx::load_shared_uint4(panel + Lines::offset(line, {Coord::chunk(), round}));
    words[0] = four.x;
    words[1] = four.y;
    words[2] = four.z;
    words[3] = four.w;
  }
};

template <Config kConfig>
__device__ auto unit_for() {
  if constexpr (kConfig.operands.full_f32) {
    return CudaCores<kConfig>{};
  } else if constexpr (is_fp8(kConfig.operands.w) && !ptx::kHasFp8Mma) {
    return WidenedFp8<kConfig>{};
  } else {
    return TensorCores<kConfig>{};
  }
}

template <Config kConfig>
using UnitFor = decltype(unit_for<kConfig>());

}  // namespace sievemm::kernels
