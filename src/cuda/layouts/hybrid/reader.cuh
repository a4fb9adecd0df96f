// A warp's share of a hybrid tile in shared memory, on its way to the tensor cores.
#pragma once

#include "cuda/device/ptx/mma.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/layouts/bitmap/reader.cuh"
#include "cuda/layouts/hybrid/tile.hpp"

namespace sievemm::kernels::hybrid {

/// What a thread adds to find its share of any tile.
struct Seat {
  u32 thread;
  u32 strip;
  u32 values;  ///< these three in a Step
  u32 owners;
  u32 columns;
  u32 column_flips;

  Seat() = default;
  __device__ explicit Seat(u32 own)
      : thread(own),
        strip(own / kWarpThreads * sizeof(Strip)),
        values(lane_index() % kQuadLanes * 4),
        owners(lane_index() / kQuadLanes * 2),
        columns(lane_index() % kQuadLanes * 2),
        column_flips(lane_index() % kQuadLanes * 0x0202) {}
};

/// The fragments of the kept half, as bitmap/reader.cuh gives them, and the strays.
template <Type kType>
class TileReader : public bitmap::TileReader<2, kKept.cells> {
  using Kept = bitmap::TileReader<2, kKept.cells>;

 public:
  TileReader() = default;
  __device__ TileReader(const Tables& tables, u32 tile, u32 bytes, const Seat& seat)
      : TileReader(tables, tile, bytes, seat, ptx::load_shared_uint2(tile + seat.strip)) {}

  /// Of this fragment and the next.
  __device__ u32 load_metadata(int fragment) const {
    return ptx::load_shared_u32(metadata_ + metadata_offset(0, fragment));
  }

  /// `locate(columns, i)` is the address in X of the column in byte i, for the token that is the lane's quad. A chunk
  /// of eight tokens takes `kChunkBytes` there.
  template <int kChunks, u32 kChunkBytes, class Locate>
  __device__ void add_strays(uint4* acc, Locate locate) {
    // With many tokens a last step leaves out its empty half.
    constexpr bool kHasHalfSteps = kChunks >= 4;
#pragma unroll 1
    for (; loads_ > (kHasHalfSteps ? 1 : 0); loads_ -= 2) {
      const Words words = next_;
      step_ += sizeof(Step);
      next_ = load_step();  // after the last there is metadata
      multiply<kChunks, kChunkBytes, 2>(acc, words, locate);
    }
    if (kHasHalfSteps && loads_ == 1) multiply<kChunks, kChunkBytes, 1>(acc, next_, locate);
  }

 private:
  /// A thread's share of a Step.
  struct Words {
    u32 values;
    u32 owners;
    u32 columns;
  };

  __device__ TileReader(const Tables& tables, u32 tile, u32 bytes, const Seat& seat, uint2 strip)
      : Kept(tables, tile + kKeptOffset, strip.y, seat.thread),
        seat_(seat),
        metadata_(tile + bytes - kMetadataBytes + seat.thread * bitmap::kWordBytes) {
    const u32 own = uniform(strip.x);
    step_ = tile + (own & 0xffff);
    loads_ = static_cast<int>(own >> 16);
    next_ = load_step();
  }

  __device__ Words load_step() const {
    constexpr u32 kOwners = sizeof(Step::values);
    constexpr u32 kColumns = kOwners + sizeof(Step::owners);
    return {ptx::load_shared_u32(step_ + seat_.values), ptx::load_shared_u16(step_ + kOwners + seat_.owners),
            ptx::load_shared_u16(step_ + kColumns + seat_.columns)};
  }

  template <int kChunks, u32 kChunkBytes, int kLoads, class Locate>
  __device__ void multiply(uint4* acc, Words words, Locate locate) const {
    const u32 metadata = ptx::mask_and_flip(words.owners | words.owners << 15, 0x55555555, 0xdddddddd);
    // Other rows meet zeros of X, which an Inf among the values would still turn into NaN.
    const u32 signs = (words.owners >> seat_.values & 15) * 0x10204080;
    const u32 w[] = {words.values & ptx::permute(signs, 0, 0xaa88), words.values & ptx::permute(signs, 0, 0xbb99)};
    const u32 columns = words.columns ^ seat_.column_flips;
    const u32 first = locate(columns, 0);
    const u32 second = locate(columns, 1);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const u32 x[] = {ptx::load_shared_u16(first + chunk * kChunkBytes),
                       kLoads == 2 ? ptx::load_shared_u16(second + chunk * kChunkBytes) : 0};
      ptx::sparse_mma<kType, kType, 2>(acc[chunk], w, x, metadata);
    }
  }

  Seat seat_;
  u32 metadata_;
  u32 step_;
  int loads_;
  Words next_;
};

}  // namespace sievemm::kernels::hybrid
