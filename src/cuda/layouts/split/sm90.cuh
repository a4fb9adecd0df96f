// The product on Hopper for W in the layout of tile.hpp. It is the 2:4 kernel, but a k-tile that has remainders
// takes a second stage of W. That holds only those, each in its tile's place, and they meet the same stage of X.
//
//   stages of W    | k-tile 0 | k-tile 1 | remainders | k-tile 2 |
//   notes          |   0000   |   0100   |            |   0000   |    a bit for each tile that has one
//   stages of X    | k-tile 0 | k-tile 1              | k-tile 2 |
#pragma once

#include "cuda/layouts/split/windows.hpp"
#include "cuda/layouts/two_of_four/sm90.cuh"

namespace sievemm::kernels {

/// The Weights of roles.cuh.
template <Config kConfig>
class SplitWeights : public StagedWeights<kConfig, TwoOfFourTiles<kConfig>> {
  using Tiles = TwoOfFourTiles<kConfig>;
  using Base = StagedWeights<kConfig, Tiles>;
  using Base::kAtoms;
  using Base::kMaxInFlight;
  using Base::kStages;
  using Base::stages_;
  using Base::w_;

  static_assert(kConfig.row_tiles() * kAtoms <= kWarpThreads && !kConfig.grouped);
  static constexpr int kNoteBytes = ptx::kBarrierBytes;  // which keeps the barriers after them aligned

 public:
  static constexpr int kControlBytes = Base::kControlBytes + kStages * kNoteBytes;

  __device__ SplitWeights(const TiledMatrix* w, u32 memory, u32 control)
      : Base(w, memory, control), notes_(control + Base::kControlBytes) {}

  /// Each window is looked up while the one before it streams, and the first while the block waits for its turn.
  __device__ void load(const ProductArguments& job, Tasks<kConfig> /*tasks*/, const PrefetchGate<kConfig>& gate) {
    const Cta<kConfig> cta(job);
    const u64 policy = policy_for_weights<kConfig>(job.schedule);
    split::WindowWalk walk(job.schedule, cta.index);
    const auto next_window = [&] {
      const Segment k_tiles = walk.next(k_tile_shape().window_k_tiles());
      const u32 top = cta.first_row_tile(job.schedule.coord(k_tiles.tile).row_block);
      return Window{k_tiles, top, k_tile_shape().look_up(*w_, k_tiles, top, lane_index())};
    };
    Window ahead = next_window();
    gate.wait_for_turn();
#pragma unroll 1
    while (ahead.k_tiles.k_tiles() > 0) {
      const Window window = ahead;
      const u32 violating = __ballot_sync(kAllLanes, window.own_offset != 0);
      ahead = next_window();
      request(window, violating, policy);
    }
    gate.open();
  }

  __device__ void multiply(BlockAccumulators<kConfig>& acc, Stretch stretch, XStages<kConfig>& x, u32 warpgroup) {
#pragma unroll 1
    for (u32 k_tile = 0; k_tile < stretch.k_tiles; ++k_tile) {
      stages_.wait_until_filled();
      const u32 violating = uniform(ptx::load_shared_u32(note_address()));
      Base::multiply_stage(acc, x, warpgroup, stretch.tokens, [&] {
        if (violating == 0) x.release();
        release_stage();
      });
      if (violating != 0) {
        // A warp with no tile there waits too: it must not release a stage that others still hold from the lap before.
        stages_.wait_until_filled();
        add_remainders(acc, violating, x, warpgroup);
        x.release();
        release_stage();
      }
      x.advance();
    }
  }

 private:
  struct Window {
    Segment k_tiles;
    u32 top;
    u64 own_offset;  ///< of the remainder of this lane's tile
  };

  static constexpr split::KTileShape k_tile_shape() { return {kConfig.row_tiles(), kAtoms}; }

  __device__ u32 note_address() const { return notes_ + stages_.index() * kNoteBytes; }

  __device__ void release_stage() {
    stages_.advance();
    stages_.release_previous();
  }

  __device__ void add_remainders(BlockAccumulators<kConfig>& acc, u32 violating, const XStages<kConfig>& x,
                                 u32 warpgroup) const {
    using TileAccumulators = AccumulatorsOf<kConfig, kConfig.tokens>;
    constexpr int kOwnTiles = kConfig.warpgroup_tiles * kAtoms;
    const typename Tiles::KTile w(stages_.address(), warpgroup);
    const u32 own = violating >> warpgroup * kOwnTiles;
#pragma unroll
    for (int i = 0; i < kOwnTiles; ++i) {
      if ((own >> i & 1) == 0) continue;
      const int first_chunk = i / kAtoms * TileAccumulators::kChunks;
      TileAccumulators recent;
      ptx::begin_multiplies();
      w.template start<kConfig.tokens>(kConfig.operands.promotes ? recent.chunks : &acc.chunks[first_chunk], i / kAtoms,
                                       i % kAtoms, x.along(x.descriptor(0), i % kAtoms * kSwizzleBytes),
                                       !kConfig.operands.promotes);
      ptx::commit_multiplies();
      ptx::wait_for_multiplies<0>();
      if constexpr (kConfig.operands.promotes) Base::promote(acc, i / kAtoms, recent);
    }
  }

  /// `violating` has a bit for each lane with a remainder.
  __device__ void request(const Window& window, u32 violating, u64 policy) {
#pragma unroll 1
    for (u32 k_tile = window.k_tiles.first_k_tile; k_tile < window.k_tiles.end_k_tile; ++k_tile) {
      const u32 note = k_tile_shape().in_k_tile(violating, window.k_tiles, k_tile);
      const u32 first_lane = k_tile_shape().first_lane(window.k_tiles, k_tile);
      if (requested_ == kStages || (requested_ == kStages - 1 && note != 0))
        prefetch(window, k_tile, violating, first_lane);
      request_first_part(window.top, k_tile, note, policy);
      if (note != 0) request_remainders(window, note, first_lane, policy);
    }
  }

  /// Remainders take stages, which puts off the requests for later k-tiles. A launch would wait for the few blocks that
  /// have some, so those bring all of their window into L2.
  __device__ void prefetch(const Window& window, u32 k_tile, u32 violating, u32 first_lane) const {
    constexpr int kFew = 4;
    const bool has_few = violating != 0 && __popc(violating) <= kFew;
    const u32 end = window.k_tiles.end_k_tile * kAtoms;
    if (ptx::elect()) {
      Tiles(*w_).prefetch(window.top, k_tile * kAtoms,
                          has_few ? end : min(k_tile * kAtoms + Base::tiles_into_l2(true), end));
    }
    __syncwarp();
    for_each_remainder(window, has_few ? violating >> first_lane : 0, first_lane,
                       [](u32 /*tile*/, const u8* source) { ptx::prefetch_to_l2(source, Tiles::kTileBytes); });
  }

  __device__ void request_first_part(u32 top, u32 k_tile, u32 note, u64 policy) {
    if constexpr (kMaxInFlight < kStages) {
      // A stage of remainders is mostly empty, so it does not count.
      const u32 distance = kMaxInFlight + __popc(were_remainders_ & ((1U << kMaxInFlight) - 1));
      if (requested_ > kStages && distance < kStages) stages_.wait_for_earlier(distance);
    }
    stages_.wait_until_free();
    __syncwarp();
    if (ptx::elect()) {
      ptx::store_shared(note_address(), note);  // the arrival that follows shows it to the readers
      stages_.expect(Tiles(*w_).stage_bytes(top));
      Tiles(*w_).request(stages_.address(), stages_.barrier(), top, k_tile * kAtoms, policy);
    }
    __syncwarp();
    count_stage(false);
  }

  __device__ void request_remainders(const Window& window, u32 note, u32 first_lane, u64 policy) {
    stages_.wait_until_free();
    __syncwarp();
    if (ptx::elect()) stages_.expect(__popc(note) * Tiles::kTileBytes);
    __syncwarp();
    for_each_remainder(window, note, first_lane, [&](u32 tile, const u8* source) {
      Tiles::request_tile(stages_.address(), tile, source, stages_.barrier(), policy);
    });
    count_stage(true);
  }

  /// Has one lane call visit(i, its remainder) for each bit i of `tiles`, which stands for lane `first_lane` + i.
  template <class Visit>
  __device__ void for_each_remainder(const Window& window, u32 tiles, u32 first_lane, Visit visit) const {
#pragma unroll 1
    for (; tiles != 0; tiles &= tiles - 1) {
      const u32 tile = __ffs(static_cast<int>(tiles)) - 1;
      const u64 offset = from_lane(first_lane + tile, window.own_offset);
      if (ptx::elect()) visit(tile, w_->tiles + offset);
      __syncwarp();
    }
  }

  __device__ void count_stage(bool of_remainders) {
    stages_.advance();
    ++requested_;
    were_remainders_ = were_remainders_ << 1 | u32{of_remainders};
  }

  u32 notes_;
  // The producer's: its stages so far, and a bit for each of the latest.
  u32 requested_ = 0;
  u32 were_remainders_ = 0;
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    split_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w) {
  run_block<kConfig, SplitWeights<kConfig>>(job, w);
}

}  // namespace sievemm::kernels
