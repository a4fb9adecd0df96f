// The product on sm_80 and later, for any tiles and every layout of W. A block takes one part of one output tile. All
// its threads copy operands into a ring of stages, and each warp multiplies its part of them.
#pragma once

#include "cuda/device/epilogue/epilogue.cuh"
#include "cuda/device/scheduler/group_scan.cuh"
#include "cuda/device/scheduler/partial_sums.cuh"
#include "cuda/device/sm80/weights.cuh"

namespace sievemm::kernels {

template <Config kConfig>
class Sm80Tile {
  static constexpr Sm80Config kSm80{kConfig};
  static_assert(!kSm80.broken_shape_rule());
  static constexpr int kStrips = kSm80.instructions().m;
  static constexpr int kGroups = kSm80.instructions().n;
  static constexpr int kRounds = kSm80.instructions().k;
  static constexpr u32 kStages = kConfig.stages;
  /// Long k-tiles would take long to compile. A reader that expands W needs to know its round.
  static constexpr int kUnrolledRounds =
      kStrips * kGroups * kRounds <= 128 || kConfig.operands.is_in_registers() ? kRounds : 1;
  using Unit = UnitFor<kConfig>;
  using Coord = WarpCoord<kConfig>;

 public:
  /// X's tokens start `x_lag` before those of Y.
  __device__ Sm80Tile(const Output& output, Place place, u32 x_lag, u32 memory)
      : output_(output),
        part_{output, place.matrix, place.end_token},
        top_(place.row_block * kConfig.rows),
        token_(place.first_token),
        x_lag_(x_lag),
        memory_(memory) {}

  /// The main loop. While a k-tile is multiplied, the copies of all other stages are on their way.
  __device__ void multiply(BlockAccumulators<kConfig>& acc, const TiledMatrix& w, u64 w_origin, const TiledMatrix& x,
                           Segment k_tiles) const {
    Sm80Weights<kConfig> weights({w, output_.rows, top_, k_tiles, x_stage(kStages), w_origin});
    const PanelLoader<kConfig, kConfig.tokens, false> tokens(x, part_.end_token - x_lag_, token_ - x_lag_);
    const auto request = [&](u32 stage, u32 k_tile) {
      if (k_tile < k_tiles.end_k_tile) {
        weights.request(stage, k_tile);
        tokens.request(x_stage(stage), k_tile);
      }
      ptx::commit_copies();
    };
#pragma unroll 1
    for (u32 stage = 0; stage < kStages - 1; ++stage) request(stage, k_tiles.first_k_tile + stage);

    u32 stage = 0;
    u32 free_stage = kStages - 1;
#pragma unroll 1
    for (u32 k_tile = k_tiles.first_k_tile; k_tile < k_tiles.end_k_tile; ++k_tile) {
      ptx::wait_for_copies<kStages - 2>();
      __syncthreads();  // everyone's copies have landed, and nobody still reads the k-tile before
      weights.begin(k_tile);
      request(free_stage, k_tile + kStages - 1);
#pragma unroll kUnrolledRounds
      for (int round = 0; round < kRounds; ++round) multiply_round(acc, weights, stage, round);
      if constexpr (kConfig.operands.is_hybrid()) weights.add_strays(acc, x_stage(stage));
      free_stage = stage;
      stage = stage + 1 < kStages ? stage + 1 : 0;
    }
    if constexpr (kConfig.operands.is_quantized()) weights.finish(acc);
  }

  /// The same loop again, for the k-tiles in which W has a second term.
  __device__ void add_second_term(BlockAccumulators<kConfig>& acc, const TiledMatrix& w, const TiledMatrix& x,
                                  Segment k_tiles) const {
    Sm80Weights<kConfig> weights({w, output_.rows, top_, k_tiles, x_stage(kStages)});
    const PanelLoader<kConfig, kConfig.tokens, false> tokens(x, part_.end_token - x_lag_, token_ - x_lag_);
    typename Sm80Weights<kConfig>::SecondKTiles to_request(w, top_, k_tiles);
    typename Sm80Weights<kConfig>::SecondKTiles to_multiply(w, top_, k_tiles);
    // The first turns only request.
#pragma unroll 1
    for (u32 turn = 0;; ++turn) {
      ptx::wait_for_copies<kStages - 2>();
      __syncthreads();
      if (const u32 k_tile = to_request.next(); k_tile < k_tiles.end_k_tile) {
        weights.request_second(turn % kStages, k_tile);
        tokens.request(x_stage(turn % kStages), k_tile);
      }
      ptx::commit_copies();
      if (turn < kStages - 1) continue;
      const u32 k_tile = to_multiply.next();
      if (k_tile == k_tiles.end_k_tile) return;
      weights.begin(k_tile);
#pragma unroll 1
      for (int round = 0; round < kRounds; ++round) multiply_round<true>(acc, weights, (turn + 1) % kStages, round);
    }
  }

  /// Where warps share out k, those with the first share add the others' accumulators in order.
  __device__ void gather(BlockAccumulators<kConfig>& acc) const {
    constexpr u32 kThreads = kConfig.threads() / kSm80.warps().k;
    const auto address = [&](int chunk) { return memory_ + (chunk * kThreads + threadIdx.x % kThreads) * kChunkBytes; };
#pragma unroll 1
    for (u32 share = 1; share < kSm80.warps().k; ++share) {
      __syncthreads();
      if (Coord::share_of_k() == share) {
#pragma unroll
        for (int i = 0; i < kStrips * kGroups; ++i) ptx::store_shared(address(i), acc.chunks[i]);
      }
      __syncthreads();
      if (Coord::share_of_k() == 0) {
#pragma unroll
        for (int i = 0; i < kStrips * kGroups; ++i) acc.add(i, ptx::load_shared_uint4(address(i)));
      }
    }
  }

  /// Each thread takes its own accumulators to Y, so no width or type has to suit another.
  __device__ void store(const BlockAccumulators<kConfig>& acc) const {
    constexpr int kChunks = power_of_two_in(kGroups, kConfig.warp.m * kConfig.warp.n >= 2048 ? 4 : 2);
    constexpr u32 kStripPieces = kGroups / kChunks;
#pragma unroll 1
    for (u32 index = 0; index < kStrips * kStripPieces; ++index) {
      const u32 row = top_ + Coord::row() + index / kStripPieces * kStripRows + lane_index() / 4 * 2;
      const u32 token = token_ + Coord::token() + index % kStripPieces * kChunks * kGroupTokens;
      auto piece = acc.template piece<kChunks>(index);
      Scaling(part_, row).apply<decltype(piece)>(piece.chunks, token);
      const Patch<2 * kChunks> patch(part_, row, token + lane_index() % 4 * 2);
      uint2 bits[2 * kChunks];
      Results<kChunks>(piece.chunks).finish(output_, patch, bits);
      patch.store(output_, bits);
    }
  }

 private:
  __device__ u32 x_stage(u32 stage) const { return memory_ + stage * kSm80.x_stage_bytes(); }

  template <bool kIsSecondTerm = false>
  __device__ void multiply_round(BlockAccumulators<kConfig>& acc, Sm80Weights<kConfig>& weights, u32 stage,
                                 int round) const {
    u32 x[Unit::kXWords];
    Unit::load_x(x, x_stage(stage), round);
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const auto loaded = weights.load(stage, strip, round);
      if constexpr (kIsSecondTerm) {
        if (__all_sync(kAllLanes, loaded.metadata == Sm80Weights<kConfig>::kMissing)) continue;
      }
      const auto w = Unit::prepare(loaded);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        Unit::multiply(acc, strip * kGroups + group, w, x + group * Unit::kGroupWords);
      }
    }
  }

  const Output& output_;
  OutputPart part_;
  u32 top_;
  u32 token_;
  u32 x_lag_;
  u32 memory_;
};

/// The schedule has `parts`, and X is dense. Of the job's arguments, those for TMA are not used. A grouped
/// product has blocks for the most tiles that it could have.
template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.blocks_per_sm)
    sm80_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix only,
                const __grid_constant__ TiledMatrix x) {
  extern __shared__ __align__(128) u8 shared[];
  const Schedule& schedule = job.schedule;
  const Cta<kConfig> cta(job);
  Segment k_tiles = schedule.segment_of(cta.index, schedule.cut(cta.index).tile);
  Place place = schedule.place_of(k_tiles.tile, kConfig.tokens, job.output.tokens);
  if (kConfig.grouped && !GroupScan<kConfig>(job.groups, schedule).find(k_tiles.tile, place)) return;
  const TiledMatrix& w = kConfig.grouped ? static_cast<const TiledMatrix*>(job.groups.matrices)[place.matrix] : only;
  const auto tile_at = [&](Place at) {
    return Sm80Tile<kConfig>(job.output, at, at.matrix * job.groups.x_lag, ptx::shared_address(shared));
  };
  const Sm80Tile<kConfig> tile = tile_at(place);

  BlockAccumulators<kConfig> acc;
  acc.clear();
  if (x.columns > 0) tile.multiply(acc, w, job.w_origin, x, k_tiles);
  if constexpr (requires { typename Sm80Weights<kConfig>::SecondKTiles; }) tile.add_second_term(acc, w, x, k_tiles);
  tile.gather(acc);
  if (WarpCoord<kConfig>::share_of_k() != 0) return;
  if (schedule.parts > 1) {
    const PartialSums partial(job, schedule, cta, WarpCoord<kConfig>::index());
    if (!partial.complete(acc, k_tiles)) return;
  }
  // uniform() has the place worked out again, since the main loop has no registers to keep it in.
  if (!kConfig.grouped) place = schedule.place_of(uniform(k_tiles.tile), kConfig.tokens, job.output.tokens);
  tile_at(place).store(acc);
}

}  // namespace sievemm::kernels
