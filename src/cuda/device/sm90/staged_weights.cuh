#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/pipeline/x_stages.cuh"
#include "cuda/device/sm90/staged_config.hpp"
#include "cuda/device/sm90/weight_stages.cuh"

namespace sievemm::kernels {

template <Config kConfig, class Tiles>
using StagesOfAtoms = WeightStages<kConfig, Tiles, StagedConfig{kConfig}.w_stages(),
                                   StagedConfig{kConfig}.w_stage_bytes(), kConfig.stage_atoms()>;

/// The Weights of roles.cuh for a layout that wgmma reads from shared memory as it arrives. A tile is one atom wide.
/// Beside what WeightStages needs, Tiles has:
///
///   KTile(stage, warpgroup)                       a warpgroup's part of a stage, with
///     start<width>(acc, tile, atom, x, adds)      the multiplies of one atom; unless `adds`, they overwrite `acc`
///   finish(acc, top)                              of a dense W: leaves each thread with two neighbouring rows
template <Config kConfig, class Tiles>
class StagedWeights : public StagesOfAtoms<kConfig, Tiles> {
 protected:
  using Producer = StagesOfAtoms<kConfig, Tiles>;
  using Producer::stages_;
  static constexpr StagedConfig kStaged{kConfig};
  static constexpr int kStages = kStaged.w_stages();
  static constexpr int kStageBytes = kStaged.w_stage_bytes();
  static constexpr int kAtoms = kConfig.stage_atoms();
  static_assert(!kStaged.broken_rule());
  using TileAccumulators = AccumulatorsOf<kConfig, kConfig.tokens>;

 public:
  using Producer::Producer;

  __device__ void multiply(BlockAccumulators<kConfig>& acc, Stretch stretch, XStages<kConfig>& x, u32 warpgroup) {
    if constexpr (kStaged.overlaps_k_tiles()) {
      multiply_overlapping(acc, stretch, x);
    } else {
      multiply_in_turn(acc, stretch, x, warpgroup);
    }
    acc.pin();
    if constexpr (kConfig.operands.is_dense()) Tiles{this->w_[stretch.matrix]}.finish(acc, stretch.top);
  }

 protected:
  /// For a stage of W that is filled. Calls release() as soon as both stages have been read.
  template <class Release>
  __device__ void multiply_stage(BlockAccumulators<kConfig>& acc, const XStages<kConfig>& x, u32 warpgroup, u32 tokens,
                                 Release release) {
    const auto start = starter(x, warpgroup);
    if constexpr (kConfig.operands.promotes) {
      multiply_and_promote(acc, start, release);
    } else {
      start_k_tile(acc, tokens, start);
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

 private:
  /// A warpgroup waits for its multiplies after every k-tile. Another's keep the tensor cores busy meanwhile.
  __device__ void multiply_in_turn(BlockAccumulators<kConfig>& acc, Stretch stretch, XStages<kConfig>& x,
                                   u32 warpgroup) {
#pragma unroll 1
    for (u32 k_tile = 0; k_tile < stretch.k_tiles; ++k_tile) {
      stages_.wait_until_filled();
      multiply_stage(acc, x, warpgroup, stretch.tokens, [&] {
        advance(x);
        release_previous(x);
      });
    }
  }

  /// A k-tile starts before the wait for the one before it.
  __device__ void multiply_overlapping(BlockAccumulators<kConfig>& acc, Stretch stretch, XStages<kConfig>& x) {
#pragma unroll 1
    for (u32 k_tile = 0; k_tile < stretch.k_tiles; ++k_tile, advance(x)) {
      stages_.wait_until_filled();
      start_k_tile(acc, stretch.tokens, starter(x, 0));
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
    return [w, x_stage = x.descriptor(0)]<int kWidth>(uint4* tile_acc, int tile, int atom, bool adds) {
      w.template start<kWidth>(tile_acc, tile, atom, XStages<kConfig>::along(x_stage, atom * kSwizzleBytes), adds);
    };
  }

  template <class Start>
  __device__ static void start_k_tile(BlockAccumulators<kConfig>& acc, u32 tokens, Start start) {
    multiply_in_width<kConfig>(tokens, [&]<int kWidth> {
#pragma unroll
      for (int i = 0; i < kConfig.warpgroup_tiles * kAtoms; ++i) {
        start.template operator()<kWidth>(&acc.chunks[i / kAtoms * TileAccumulators::kChunks], i / kAtoms, i % kAtoms,
                                          true);
      }
    });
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
          start.template operator()<kConfig.tokens>(recent.chunks, tile, atom, atom > first);
        ptx::commit_multiplies();
        ptx::wait_for_multiplies<0>();
        if (tile + 1 == kConfig.warpgroup_tiles && first + kRun >= kAtoms) release();
        promote(acc, tile, recent);
      }
    }
  }
};

}  // namespace sievemm::kernels
