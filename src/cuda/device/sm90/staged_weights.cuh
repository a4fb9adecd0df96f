#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/pipeline/prefetch_gate.cuh"
#include "cuda/device/pipeline/x_stages.cuh"
#include "cuda/device/sm90/staged_config.hpp"

namespace sievemm::kernels {

/// The Weights of roles.cuh for a layout that wgmma reads from shared memory as it arrives. Tiles is that layout's
/// part:
///
///   kIsConstant                                   whether W may be read before the launch ahead has ended
///   request(stage, barrier, top, left, policy)    a stage's tiles, from this row of tiles and this atom on
///   stage_bytes(top)                              what that brings
///   prefetch(top, left, right)                    those atoms, into L2
///   KTile(stage, warpgroup)                       a warpgroup's part of a stage, with
///     start(acc, tile, atom, x, adds)             the multiplies of one atom; unless `adds`, they overwrite `acc`
///   finish(acc)                                   leaves each thread with two neighbouring rows
template <Config kConfig, class Tiles>
class StagedWeights {
 protected:
  static constexpr StagedConfig kStaged{kConfig};
  static constexpr int kStages = kStaged.w_stages();
  static constexpr int kStageBytes = kStaged.w_stage_bytes();
  static constexpr int kAtoms = kConfig.stage_atoms();
  static_assert(!kStaged.broken_rule());
  using Stages = StageRing<kStages, kStageBytes>;
  using TileAccumulators = AccumulatorsOf<kConfig, kConfig.tokens>;

  /// Memory would idle while a launch waits for the one ahead and for its first X, so L2 takes some of W meanwhile.
  /// Of the blocks with the same rows, only the first asks for it.
  static constexpr u32 kAtomsIntoL2 = ((Tiles::kIsConstant ? 36'000 : 48'000) * kAtoms + kStageBytes - 1) / kStageBytes;
  /// With few tokens, 64 KB keep memory busy. More would only lengthen its queues, in which X waits too.
  static constexpr int kMaxInFlight =
      kConfig.blocks_per_sm > 1 && kStageBytes < 32'000 ? 64'000 / kStageBytes : kStages;

 public:
  static constexpr int kControlBytes = Stages::kControlBytes;

  template <class Matrix>
  __device__ StagedWeights(const Matrix& w, u32 memory, u32 control) : tiles_{w}, stages_(memory, control) {}

  __device__ void initialise() const { stages_.initialise(kConfig.consumer_warps()); }

  __device__ void load(const ProductArguments& job, const PrefetchGate<kConfig>& gate) {
    gate.wait_for_turn();
    if (ptx::elect()) request_stages(job);
    __syncwarp();
    gate.open();
  }

  __device__ void multiply(BlockAccumulators<kConfig>& acc, u32 k_tiles, XStages<kConfig>& x, u32 warpgroup) {
    if constexpr (kStaged.overlaps_k_tiles()) {
      multiply_overlapping(acc, k_tiles, x);
    } else {
      multiply_in_turn(acc, k_tiles, x, warpgroup);
    }
    acc.pin();
    Tiles::finish(acc);
  }

 protected:
  /// For a stage of W that is filled. Calls release() as soon as both stages have been read.
  template <class Release>
  __device__ void multiply_stage(BlockAccumulators<kConfig>& acc, const XStages<kConfig>& x, u32 warpgroup,
                                 Release release) {
    const auto start = starter(x, warpgroup);
    if constexpr (kConfig.operands.promotes) {
      multiply_and_promote(acc, start, release);
    } else {
      start_k_tile(acc, start);
      ptx::wait_for_multiplies<0>();
      release();
    }
  }

  __device__ static void promote(BlockAccumulators<kConfig>& acc, int tile, TileAccumulators& recent) {
    recent.pin();
#pragma unroll
    for (int i = 0; i < TileAccumulators::kChunks; ++i) acc.add(tile * TileAccumulators::kChunks + i, recent.chunks[i]);
    acc.pin();
  }

  Tiles tiles_;
  Stages stages_;

 private:
  /// A warpgroup waits for its multiplies after every k-tile. Another's keep the tensor cores busy meanwhile.
  __device__ void multiply_in_turn(BlockAccumulators<kConfig>& acc, u32 k_tiles, XStages<kConfig>& x, u32 warpgroup) {
#pragma unroll 1
    for (u32 k_tile = 0; k_tile < k_tiles; ++k_tile) {
      stages_.wait_until_filled();
      multiply_stage(acc, x, warpgroup, [&] {
        advance(x);
        release_previous(x);
      });
    }
  }

  /// A k-tile starts before the wait for the one before it.
  __device__ void multiply_overlapping(BlockAccumulators<kConfig>& acc, u32 k_tiles, XStages<kConfig>& x) {
#pragma unroll 1
    for (u32 k_tile = 0; k_tile < k_tiles; ++k_tile, advance(x)) {
      stages_.wait_until_filled();
      start_k_tile(acc, starter(x, 0));
      ptx::wait_for_multiplies<1>();
      if (k_tile > 0) release_previous(x);
    }
    ptx::wait_for_multiplies<0>();
    release_previous(x);
  }

  __device__ void advance(XStages<kConfig>& x) {
    stages_.advance();
    x.advance();
  }

  __device__ void release_previous(const XStages<kConfig>& x) const {
    stages_.release_previous();
    x.release_previous();
  }

  /// Waits for the stage of X, and gives what starts the multiplies of one swizzle atom.
  __device__ auto starter(const XStages<kConfig>& x, u32 warpgroup) const {
    const typename Tiles::KTile w(stages_.address(), warpgroup);
    x.wait_until_filled();
    return [w, x_stage = x.descriptor(0)](uint4* tile_acc, int tile, int atom, bool adds) {
      w.start(tile_acc, tile, atom, XStages<kConfig>::along(x_stage, atom * kSwizzleBytes), adds);
    };
  }

  template <class Start>
  __device__ static void start_k_tile(BlockAccumulators<kConfig>& acc, Start start) {
    ptx::begin_multiplies();
#pragma unroll
    for (int i = 0; i < kConfig.warpgroup_tiles * kAtoms; ++i) {
      start(&acc.chunks[i / kAtoms * TileAccumulators::kChunks], i / kAtoms, i % kAtoms, true);
    }
    ptx::commit_multiplies();
  }

  template <class Start, class Release>
  __device__ static void multiply_and_promote(BlockAccumulators<kConfig>& acc, Start start, Release release) {
    constexpr int kRun = kStaged.promoted_atoms();
#pragma unroll
    for (int tile = 0; tile < kConfig.warpgroup_tiles; ++tile) {
#pragma unroll
      for (int first = 0; first < kAtoms; first += kRun) {
        TileAccumulators recent;
        ptx::begin_multiplies();
#pragma unroll
        for (int atom = first; atom < first + kRun && atom < kAtoms; ++atom)
          start(recent.chunks, tile, atom, atom > first);
        ptx::commit_multiplies();
        ptx::wait_for_multiplies<0>();
        if (tile + 1 == kConfig.warpgroup_tiles && first + kRun >= kAtoms) release();
        promote(acc, tile, recent);
      }
    }
  }

  __device__ void request_stages(const ProductArguments& job) {
    const Cta<kConfig> cta(job);
    const u64 policy = policy_for_weights<kConfig>(job.schedule);
    u32 requested = 0;
    SegmentWalk walk(job.schedule, cta.index);
    for (Segment segment{}; walk.next(segment);) {
      const TileCoord coord = job.schedule.coord(segment.tile);
      const u32 top = cta.first_row_tile(coord);
#pragma unroll 1
      for (u32 k_tile = segment.first_k_tile; k_tile < segment.end_k_tile; ++k_tile, ++requested, stages_.advance()) {
        const u32 left = k_tile * kAtoms;
        if (requested == (Tiles::kIsConstant ? kStages : 0)) {
          if (coord.token_block == 0) tiles_.prefetch(top, left, min(left + kAtomsIntoL2, segment.end_k_tile * kAtoms));
          if (!Tiles::kIsConstant) ptx::wait_for_previous_launch();
        }
        if (kMaxInFlight < kStages && requested > kStages) stages_.wait_for_earlier(kMaxInFlight);
        const u32 barrier = stages_.claim(tiles_.stage_bytes(top));
        tiles_.request(stages_.address(), barrier, top, left, policy);
      }
    }
  }
};

}  // namespace sievemm::kernels
