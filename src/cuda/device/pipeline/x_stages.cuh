#pragma once

#include "cuda/device/pipeline/stage_ring.cuh"
#include "cuda/device/ptx/tma.cuh"
#include "cuda/device/ptx/wgmma.cuh"
#include "cuda/device/scheduler/tasks.cuh"

namespace sievemm::kernels {

/// X on its way to wgmma. An atom is the block's tokens by 128 bytes, and each block of a multicast cluster brings one
/// box of it. A stage holds some atoms for each of the warpgroups that share out a k-tile's columns.
template <Config kConfig>
class XStages : public StageRing<kConfig.stages, kConfig.stage_bytes(), kConfig.multicast_ctas> {
 public:
  using StageRing<kConfig.stages, kConfig.stage_bytes(), kConfig.multicast_ctas>::StageRing;

  /// For the producer: all of a CTA's X.
  __device__ void load(const ProductArguments& job, Tasks<kConfig> tasks) {
    const Cta<kConfig> cta(job);
    if (kConfig.grouped || job.x.rows >= kBoxTokens) ptx::prefetch_map(job.x.whole);
    if (kConfig.grouped ? kStep < kConfig.tokens : job.x.rows % kBoxTokens != 0) ptx::prefetch_map(job.x.rest);
    if (kConfig.staged_tokens > 0 && job.staging != Staging::none) ptx::prefetch_map(job.y);
    for (Segment segment{}; tasks.next(segment);) {
      const Place place = tasks.place_of(segment.tile);
      const u32 token = place.first_token - place.matrix * job.groups.x_lag;
      ptx::wait_for_previous_launch();  // as late as can be, so that the schedule is already read
#pragma unroll 1
      for (u32 k_tile = segment.first_k_tile; k_tile < segment.end_k_tile; ++k_tile) {
#pragma unroll 1
        for (u32 column = 0; column < kGroupColumns; column += kConfig.stage_columns, this->advance()) {
          if constexpr (kConfig.grouped) {
            load_own_tokens(job.x, k_tile * kConfig.columns + column, token, place.end_token - place.first_token,
                            cta.member);
          } else {
            load_stage(job.x, k_tile * kConfig.columns + column, token, cta.member);
          }
        }
      }
    }
    // Where the cluster adds its accumulators, its barrier keeps the blocks together.
    if (kMulticast > 1 && !kConfig.cluster_reduction) this->drain();
  }

  /// A warpgroup's part of this stage, and the same for wgmma.
  __device__ u32 atoms(u32 column_group) const {
    return this->address() + column_group * kConfig.stage_atoms() * kAtomBytes;
  }
  __device__ u64 descriptor(u32 column_group) const { return ptx::swizzled_descriptor(atoms(column_group)); }

  /// That descriptor, moved this many bytes along X's rows.
  __device__ static u64 along(u64 descriptor, int bytes) {
    return ptx::advance_descriptor(descriptor, bytes / kSwizzleBytes * kAtomBytes + bytes % kSwizzleBytes);
  }

 private:
  static constexpr u32 kGroupColumns = kConfig.columns / kConfig.column_groups;
  static constexpr u32 kAtomBytes = kConfig.atom_bytes();
  static constexpr u32 kMulticast = kConfig.multicast_ctas;
  static constexpr u32 kBoxTokens = kConfig.tokens / kMulticast;
  static constexpr u32 kStep = kConfig.width_step();
  static constexpr int kAtoms = kConfig.column_groups * kConfig.stage_atoms();

  __device__ void load_stage(const RowMaps& maps, u32 column, u32 first_token, u32 member) {
    this->claim(maps.present(first_token, kConfig.tokens) * kAtoms * kSwizzleBytes);
    const u32 token = first_token + member * kBoxTokens;
    if (kMulticast > 1 && token >= maps.rows) return;
    request(maps.box_at(token, kBoxTokens), column, token, member * kBoxTokens);
  }

  /// A matrix of a group starts at any token, so it takes whole boxes, with some of the next one's tokens. `maps.rest`
  /// has a box of one step in a tile's width.
  __device__ void load_own_tokens(const RowMaps& maps, u32 column, u32 first_token, u32 tokens, u32 member) {
    const u32 width = (tokens + kStep - 1) / kStep * kStep;
    this->claim(width * kAtoms * kSwizzleBytes);
    if (width == kConfig.tokens || kStep == kConfig.tokens) {
      request(maps.whole, column, first_token + member * kBoxTokens, member * kBoxTokens);
    } else {
#pragma unroll 1
      for (u32 line = member * kStep; line < width; line += kMulticast * kStep)
        request(maps.rest, column, first_token + line, line);
    }
  }

  /// A box for each atom of the stage, from this line of it on.
  __device__ void request(const TensorMap& x, u32 first_column, u32 token, u32 line) const {
    const u32 barrier = this->barrier();
#pragma unroll
    for (int atom = 0; atom < kAtoms; ++atom) {
      const u32 column = first_column + atom / kConfig.stage_atoms() * kGroupColumns +
                         atom % kConfig.stage_atoms() * kConfig.operands.atom_columns();
      const u32 box = this->address() + atom * kAtomBytes + line * kSwizzleBytes;
      if constexpr (kMulticast == 1) {
        ptx::copy_box(box, x, column, token, barrier);
      } else {
        ptx::copy_box_to_blocks(box, x, column, token, barrier, ((1U << kMulticast) - 1) << this->first_of_multicast());
      }
    }
  }
};

}  // namespace sievemm::kernels
