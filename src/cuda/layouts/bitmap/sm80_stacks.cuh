#pragma once

#include "cuda/device/sm80/weights.cuh"
#include "cuda/layouts/bitmap/tile.hpp"

namespace sievemm::kernels {

/// A bitmap's tiles can't be cut and vary in size, so in the sm80 kernel they have no stages. A stack is the block's
/// tiles above each other, and stacks lie at the two ends of their room in turn:
///
///   | stack 0 -->              <-- stack 1 |
///
/// The next is copied while this one is read. If both don't fit it is copied afterwards, so a dense spot slows only
/// itself.
template <Config kConfig>
class BitmapStacks {
  static constexpr Sm80Config kSm80{kConfig};
  static_assert(Sm80Config::kPackedTileRowBytes == bitmap::Format{1}.columns());
  static_assert(Sm80Config::kTileRoom >= bitmap::Format{1}.full_tile_bytes());
  static constexpr u32 kTiles = kSm80.packed_tiles();
  static constexpr u32 kRoom = kTiles * kSm80.tile_room();
  static constexpr u32 kNever = ~0U;

 public:
  static constexpr u32 kStackKTiles = kSm80.packed_tile_columns() / kConfig.columns;

  __device__ explicit BitmapStacks(const WeightShare& share)
      : w_(share.w),
        top_(share.top),
        k_tiles_(share.k_tiles),
        memory_(share.memory),
        lands_at_(share.k_tiles.first_k_tile) {
    copy(look_up(k_tiles_.first_k_tile / kStackKTiles));
  }

  /// Whether the k-tile is in the stack of the one before it.
  __device__ bool continues(u32 k_tile) const { return k_tile % kStackKTiles != 0 && k_tile != k_tiles_.first_k_tile; }

  /// Otherwise this waits for its stack, and calls open(strip, tile, bytes, thread) for each of the warp's strips.
  template <class Open>
  __device__ void begin(u32 k_tile, Open open) {
    const u32 index = k_tile / kStackKTiles;
    const Stack stack = look_up(index);
    if (lands_at_ == kNever) copy(stack);
    if (k_tile < lands_at_) {
      ptx::commit_copies();
      ptx::wait_for_copies<0>();
      __syncthreads();
    }
    open_strips(stack, open);
    lands_at_ = kNever;
    if ((index + 1) * kStackKTiles >= k_tiles_.end_k_tile) return;
    if (const Stack next = look_up(index + 1); stack.bytes + next.bytes <= kRoom) {
      copy(next);
      lands_at_ = k_tile + kConfig.stages - 1;
    }
  }

 private:
  struct Stack {
    u64 offsets[kTiles];
    u32 tile_bytes[kTiles];
    u32 bytes;
    u32 address;
  };

  /// Rows past the end get the last tile's.
  __device__ Stack look_up(u32 index) const {
    Stack stack{};
#pragma unroll
    for (u32 i = 0; i < kTiles; ++i) {
      const u64* offset =
          w_.offsets + u64{min(top_ / bitmap::kTileRows + i, w_.row_tiles - 1)} * w_.column_tiles + index;
      stack.offsets[i] = offset[0];
      stack.tile_bytes[i] = static_cast<u32>(offset[1] - offset[0]);
      stack.bytes += stack.tile_bytes[i];
    }
    stack.address = memory_ + (index % 2 == 0 ? 0 : kRoom - stack.bytes);
    return stack;
  }

  __device__ void copy(const Stack& stack) const {
    u32 address = stack.address;
#pragma unroll
    for (u32 i = 0; i < kTiles; ++i) {
#pragma unroll 1
      for (u32 byte = threadIdx.x * kChunkBytes; byte < stack.tile_bytes[i]; byte += kConfig.threads() * kChunkBytes) {
        ptx::copy_async(address + byte, w_.tiles + stack.offsets[i] + byte);
      }
      address += stack.tile_bytes[i];
    }
  }

  template <class Open>
  __device__ void open_strips(const Stack& stack, Open open) const {
#pragma unroll
    for (int strip = 0; strip < kSm80.instructions().m; ++strip) {
      const u32 row = top_ % bitmap::kTileRows + WarpCoord<kConfig>::row() + strip * kStripRows;
      u32 address = stack.address;
      u32 bytes = stack.tile_bytes[0];
#pragma unroll
      for (u32 i = 1; i < kTiles; ++i) {
        if (row < i * bitmap::kTileRows) continue;
        address += bytes;
        bytes = stack.tile_bytes[i];
      }
      open(strip, address, bytes, row % bitmap::kTileRows / kStripRows * kWarpThreads + lane_index());
    }
  }

  const TiledMatrix& w_;
  u32 top_;
  Segment k_tiles_;
  u32 memory_;
  u32 lands_at_;  // the k-tile whose wait covers the next stack's copies
};

}  // namespace sievemm::kernels
