// The product on sm_80 and later, for any tiles and every layout of W. A block takes one part of one output tile. All
// its threads copy operands into a ring of stages, and each warp multiplies its part of them.
#pragma once

#include "kernels/blocks/epilogue.cuh"
#include "kernels/blocks/partial_sums.cuh"
#include "kernels/warp_bitmap.cuh"
#include "kernels/warp_split.cuh"

namespace sievemm::kernels {

template <Config kConfig>
class WarpTile {
  static constexpr WarpConfig kWarp{kConfig};
  static_assert(!kWarp.broken_shape_rule());
  static constexpr int kStrips = kWarp.instructions().m;
  static constexpr int kGroups = kWarp.instructions().n;
  static constexpr int kRounds = kWarp.instructions().k;
  static constexpr u32 kStages = kConfig.stages;
  /// Long steps would take long to compile. A bitmap's reader needs to know its round.
  static constexpr int kUnrolledRounds =
      kStrips * kGroups * kRounds <= 128 || kConfig.operands.family == Family::bitmap ? kRounds : 1;
  using Unit = UnitFor<kConfig>;
  using Place = WarpPlace<kConfig>;

 public:
  __device__ WarpTile(const Output& output, TilePlace place, u32 memory)
      : output_(output),
        top_(place.row_block * kConfig.rows),
        token_(place.token_block * kConfig.tokens),
        memory_(memory) {}

  /// The main loop. While a step is multiplied, the copies of all other stages are on their way.
  __device__ void multiply(BlockSums<kConfig>& sums, const TiledMatrix& w, const TiledMatrix& x, Segment steps) const {
    WarpWeights<kConfig> weights({w, output_.rows, top_, steps, x_stage(kStages)});
    const PanelLoader<kConfig, kConfig.tokens, false> tokens(x, output_.tokens, token_);
    const auto request = [&](u32 stage, u32 step) {
      if (step < steps.end_step) {
        weights.request(stage, step);
        tokens.request(x_stage(stage), step);
      }
      ptx::commit_copies();
    };
#pragma unroll 1
    for (u32 stage = 0; stage < kStages - 1; ++stage) request(stage, steps.first_step + stage);

    u32 stage = 0;
    u32 free_stage = kStages - 1;
#pragma unroll 1
    for (u32 step = steps.first_step; step < steps.end_step; ++step) {
      ptx::wait_for_copies<kStages - 2>();
      __syncthreads();  // everyone's copies have landed, and nobody still reads the step before
      weights.begin(step);
      request(free_stage, step + kStages - 1);
#pragma unroll kUnrolledRounds
      for (int round = 0; round < kRounds; ++round) multiply_round(sums, weights, stage, round);
      free_stage = stage;
      stage = stage + 1 < kStages ? stage + 1 : 0;
    }
  }

  /// The same loop again, for the steps in which a split W has remainders.
  __device__ void add_remainders(BlockSums<kConfig>& sums, const TiledMatrix& w, const TiledMatrix& x,
                                 Segment steps) const {
    WarpWeights<kConfig> weights({w, output_.rows, top_, steps, x_stage(kStages)});
    const PanelLoader<kConfig, kConfig.tokens, false> tokens(x, output_.tokens, token_);
    RemainderSteps<kConfig> to_request(w, top_, steps);
    RemainderSteps<kConfig> to_multiply(w, top_, steps);
    // The first turns only request.
#pragma unroll 1
    for (u32 turn = 0;; ++turn) {
      ptx::wait_for_copies<kStages - 2>();
      __syncthreads();
      if (const u32 step = to_request.next(); step < steps.end_step) {
        weights.template request<true>(turn % kStages, step);
        tokens.request(x_stage(turn % kStages), step);
      }
      ptx::commit_copies();
      if (turn < kStages - 1) continue;
      const u32 step = to_multiply.next();
      if (step == steps.end_step) return;
      weights.begin(step);
#pragma unroll 1
      for (int round = 0; round < kRounds; ++round) multiply_round<true>(sums, weights, (turn + 1) % kStages, round);
    }
  }

  /// Where warps share out k, those with the first share add the others' sums in order.
  __device__ void gather(BlockSums<kConfig>& sums) const {
    constexpr u32 kThreads = kConfig.threads() / kWarp.warps().k;
    const auto address = [&](int chunk) { return memory_ + (chunk * kThreads + threadIdx.x % kThreads) * kChunkBytes; };
#pragma unroll 1
    for (u32 share = 1; share < kWarp.warps().k; ++share) {
      __syncthreads();
      if (Place::share_of_k() == share) {
#pragma unroll
        for (int i = 0; i < kStrips * kGroups; ++i) ptx::store_shared(address(i), sums.chunks[i]);
      }
      __syncthreads();
      if (Place::share_of_k() == 0) {
#pragma unroll
        for (int i = 0; i < kStrips * kGroups; ++i) sums.add(i, ptx::load_shared_uint4(address(i)));
      }
    }
  }

  /// Each thread takes its own sums to Y, so no width or type has to suit another.
  __device__ void store(const BlockSums<kConfig>& sums) const {
    constexpr int kChunks = power_of_two_in(kGroups, kConfig.warp.m * kConfig.warp.n >= 2048 ? 4 : 2);
    constexpr u32 kStripPieces = kGroups / kChunks;
#pragma unroll 1
    for (u32 index = 0; index < kStrips * kStripPieces; ++index) {
      const u32 row = top_ + Place::row() + index / kStripPieces * kStripRows + lane_index() / 4 * 2;
      const u32 token = token_ + Place::token() + index % kStripPieces * kChunks * kGroupTokens;
      auto piece = sums.template piece<kChunks>(index);
      Scaling(output_, row).apply<decltype(piece)>(piece.chunks, token);
      const Patch<2 * kChunks> patch(output_, row, token + lane_index() % 4 * 2);
      uint2 bits[2 * kChunks];
      Results<kChunks>(piece.chunks).finish(output_, patch, bits);
      patch.store(output_, bits);
    }
  }

 private:
  __device__ u32 x_stage(u32 stage) const { return memory_ + stage * kWarp.x_stage_bytes(); }

  template <bool kRemainders = false>
  __device__ void multiply_round(BlockSums<kConfig>& sums, WarpWeights<kConfig>& weights, u32 stage, int round) const {
    u32 x[Unit::kXWords];
    Unit::load_x(x, x_stage(stage), round);
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const auto loaded = weights.load(stage, strip, round);
      if (kRemainders && __all_sync(kAllLanes, loaded.places == 0)) continue;  // this tile has none
      const auto w = Unit::prepare(loaded);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        Unit::multiply(sums, strip * kGroups + group, w, x + group * Unit::kGroupWords);
      }
    }
  }

  const Output& output_;
  u32 top_;
  u32 token_;
  u32 memory_;
};

/// The schedule has `parts`, and X is dense. Of the job's arguments, those for TMA are not used.
template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.blocks_per_sm)
    warp_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w,
                const __grid_constant__ TiledMatrix x) {
  extern __shared__ __align__(128) u8 shared[];
  const Schedule& schedule = job.schedule;
  const Worker<kConfig> worker(job);
  Segment steps = schedule.segment_of(worker.index, schedule.cut(worker.index).tile);
  const WarpTile<kConfig> tile(job.output, schedule.place(steps.tile), ptx::shared_address(shared));

  BlockSums<kConfig> sums;
  sums.clear();
  if (x.columns > 0) tile.multiply(sums, w, x, steps);
  if constexpr (kConfig.operands.family == Family::split) tile.add_remainders(sums, w, x, steps);
  tile.gather(sums);
  if (WarpPlace<kConfig>::share_of_k() != 0) return;
  if (schedule.parts > 1) {
    PartialSums<kConfig> partial(job, worker, WarpPlace<kConfig>::index());
    partial.leave(sums, steps);
    if (!partial.next_total(sums, steps.tile)) return;
  }
  tile.store(sums);
}

}  // namespace sievemm::kernels
