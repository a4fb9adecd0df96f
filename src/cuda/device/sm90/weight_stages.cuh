#pragma once

#include "cuda/device/pipeline/prefetch_gate.cuh"
#include "cuda/device/pipeline/stage_ring.cuh"
#include "cuda/device/scheduler/tasks.cuh"

namespace sievemm::kernels {

/// The producer's side of a W whose tiles all have one size. A stage holds a k-tile, which is `kAcross` tiles along k.
/// Tiles is the layout's part:
///
///   Tiles{matrix}                                 of one Matrix
///   kIsConstant                                   whether W, unless bare, may be read before the launch ahead ends
///   request(stage, barrier, top, left, policy)    a stage's tiles, from this row and this column of tiles on
///   stage_bytes(top)                              what that brings
///   prefetch(top, left, right)                    those columns of tiles, into L2
///   check_bare()                                  for a warp, if W can be bare: stops the kernel if W is not packed
template <Config kConfig, class Tiles, int kStages, int kStageBytes, int kAcross>
class WeightStages {
 protected:
  using Stages = StageRing<kStages, kStageBytes>;

  /// Memory would idle while a launch waits for the one ahead and for its first X, so L2 takes some of W meanwhile.
  /// Of the blocks with the same rows, only the first asks for it.
  static constexpr u32 tiles_into_l2(bool is_constant) {
    return ((is_constant ? 36'000 : 48'000) * kAcross + kStageBytes - 1) / kStageBytes;
  }
  /// With few tokens, 64 KB keep memory busy. More would only lengthen its queues, in which X waits too.
  static constexpr int kMaxInFlight =
      kConfig.blocks_per_sm > 1 && kStageBytes < 32'000 ? 64'000 / kStageBytes : kStages;

 public:
  static constexpr int kControlBytes = Stages::kControlBytes;
  static constexpr u32 kLoadingThreads = 1;

  __device__ WeightStages(const Tiles::Matrix* w, u32 memory, u32 control) : w_(w), stages_(memory, control) {}

  __device__ void initialise() const { stages_.initialise(kConfig.consumer_warps()); }

  __device__ void load(const ProductArguments& job, Tasks<kConfig> tasks, const PrefetchGate<kConfig>& gate) {
    gate.wait_for_turn();
    if (ptx::elect()) request_stages(job, tasks);
    __syncwarp();
    gate.open();
    if constexpr (kConfig.operands.can_be_bare()) {
      // Last, while the consumers still have stages to multiply.
      if (job.w_origin == 0) return;
      ptx::wait_for_previous_launch();
      tiles_of(0, job.w_origin).check_bare();
    }
  }

 protected:
  const Tiles::Matrix* w_;
  Stages stages_;

 private:
  __device__ Tiles tiles_of(u32 matrix, u64 origin) const {
    if constexpr (kConfig.operands.can_be_bare()) {
      return Tiles(w_[matrix], origin);
    } else {
      return Tiles{w_[matrix]};
    }
  }

  __device__ void request_stages(const ProductArguments& job, Tasks<kConfig> tasks) {
    const Cta<kConfig> cta(job);
    const u64 policy = policy_for_weights<kConfig>(job.schedule);
    const u64 origin = kConfig.operands.can_be_bare() ? job.w_origin : 0;
    const bool is_constant = Tiles::kIsConstant && origin == 0;
    u32 requested = 0;
    for (Segment segment{}; tasks.next(segment);) {
      const Place place = tasks.place_of(segment.tile);
      const Tiles tiles = tiles_of(place.matrix, origin);
      const u32 top = cta.first_row_tile(place.row_block);
#pragma unroll 1
      for (u32 k_tile = segment.first_k_tile; k_tile < segment.end_k_tile; ++k_tile, ++requested, stages_.advance()) {
        const u32 left = k_tile * kAcross;
        if (requested == (is_constant ? kStages : 0)) {
          if (kConfig.grouped || place.first_token == 0)
            tiles.prefetch(top, left, min(left + tiles_into_l2(is_constant), segment.end_k_tile * kAcross));
          if (!is_constant) ptx::wait_for_previous_launch();
        }
        if (kMaxInFlight < kStages && requested > kStages) stages_.wait_for_earlier(kMaxInFlight);
        const u32 barrier = stages_.claim(tiles.stage_bytes(top));
        tiles.request(stages_.address(), barrier, top, left, policy);
      }
    }
  }
};

}  // namespace sievemm::kernels
