// The kernel for very sparse weights and few tokens. Nothing is expanded: ldmatrix gathers the columns of X that the
// nonzeros name, and mma multiplies them by the values. tile.hpp has the layout.
#pragma once

#include "cuda/device/ptx/barrier.cuh"
#include "cuda/device/ptx/mma.cuh"
#include "cuda/layouts/gather/accumulators.cuh"
#include "cuda/layouts/gather/planes.cuh"
#include "cuda/layouts/gather/steps.cuh"

namespace sievemm::kernels::gather {

constexpr bool kIsHopper = __CUDA_ARCH__ == 900;

/// A multiply has the tokens gathered for the even tracks in its upper 8 rows and for the odd ones in its lower. Each
/// track's column has values only where the tokens are its own. So all four can share their accumulators: lane 4g + t
/// has token g of track 2t in .x and of track 2t + 1 in .w. The other two mean nothing.
template <Type kType, int kPlanes>
__device__ void multiply_step(uint4 step, u32 planes, u32 own_multiply, uint4 (&acc)[kPlanes]) {
#pragma unroll
  for (int plane = 0; plane < kPlanes; ++plane) {
    u32 x[kMultiplies][4];
#pragma unroll
    for (u32 j = 0; j < kMultiplies; ++j) {
      const u32 position = ((j < 2 ? step.z : step.w) >> j % 2 * kPositionBits) % kPositions;
      ptx::load_transposed_squares(x[j], planes + position * kPositionBytes + plane * kPlaneBytes);
    }
#pragma unroll
    for (u32 j = 0; j < kMultiplies; ++j) {
      const bool is_own = j == own_multiply;
      const u32 values[2] = {is_own ? step.x : 0, is_own ? step.y : 0};
      ptx::mma<kType, kType, 2>(acc[plane], x[j], values);
    }
  }
}

/// The blocks of a cluster take turns at the rows.
template <int kPlanes>
__device__ void write_band(const Arguments& arguments, const Share& share, const BandAccumulators<kPlanes>& band,
                           u32 warp, u32 first_token) {
  const u32 parts = ptx::kHasClusters ? arguments.parts : 1;
  if (parts > 1) {
    ptx::publish_shared();
    ptx::sync_cluster();
  } else {
    __syncthreads();
  }
#pragma unroll 1
  for (u32 group = warp * parts + (parts > 1 ? ptx::rank_in_cluster() : 0); group * kEpilogueRows < share.rows;
       group += kWarps * parts) {
    band.finish(arguments.output, share, group * kEpilogueRows, first_token, parts);
  }
  // The others may still be reading this block's accumulators.
  if (parts > 1) ptx::sync_cluster();
}

/// From memory, each tile's record and carries would take longer to come than a sparse tile takes to multiply.
inline __device__ void prefetch_tiles(const Arguments& arguments, const Share& share) {
  constexpr u32 kSectors = sizeof(Carries) / 32;
  const u32 tile = share.first_tile + threadIdx.x / kSectors;
  if (tile >= share.end_tile) return;
  const u32 track = threadIdx.x % kSectors * (kTracks / kSectors);
  ptx::prefetch_sector_to_l2(&arguments.carries[tile].of_track[track]);
  ptx::prefetch_sector_to_l2(arguments.tiles + tile);
}

/// In the registers that a warp shares, of which there are enough.
inline __device__ Tile uniform(Tile tile) {
  return {kernels::uniform(tile.end_step), kernels::uniform(tile.first_column)};
}

inline __device__ Share uniform(const Share& share) {
  using kernels::uniform;
  return {uniform(share.first_step),    uniform(share.end_step), uniform(share.first_tile), uniform(share.end_tile),
          gather::uniform(share.first), uniform(share.rows),     uniform(share.first_row)};
}

/// The grid has the shares along x and blocks of tokens along y.
template <Type kType, Block kBlock>
__global__ void __launch_bounds__(kThreads, kBlock.shares_sm&& kIsHopper ? 2 : 1)
    matmul(const __grid_constant__ Arguments arguments) {
  constexpr int kPlanes = kBlock.planes;
  extern __shared__ __align__(128) u8 shared[];
  const u32 warp = kernels::uniform(threadIdx.x / kWarpThreads);
  const u32 own_multiply = kept(multiply_of(lane_index() / 4, lane_index() % 4));
  const u32 first_token = arguments.first_token + blockIdx.y * kPlanes * kPlaneTokens;
  const Share share = uniform(Share(arguments.shares[blockIdx.x]));
  const u32 memory = kernels::uniform(ptx::shared_address(shared));
  prefetch_tiles(arguments, share);
  constexpr u32 kAllPlanesBytes = kPlanes * kPlaneBytes;
  Steps<kBlock.stages(kIsHopper)> steps(arguments.steps, share, warp, memory + kAllPlanesBytes);
  const BandAccumulators<kPlanes> band(shared + kAllPlanesBytes + decltype(steps)::kBytes, share.rows);
  Planes<kBlock> planes(arguments, first_token, memory);

  const auto tile_at = [&](u32 index) { return index < share.end_tile ? arguments.tiles[index] : Tile{}; };
  Tile tile = share.first;
  Tile next = tile_at(share.first_tile + 1);

  if constexpr (ptx::kHasPdl) ptx::wait_for_previous_launch();
  planes.request(tile);
  steps.begin();
  for (u32 index = share.first_tile; index < share.end_tile; ++index) {
    planes.store(tile);
    __syncthreads();
    next = uniform(next);
    planes.request(next);
    const Carry carry = arguments.carries[index].of_track[band.own_track()];
    const Tile after_next = tile_at(index + 2);
    uint4 acc[kPlanes] = {};
    steps.for_each_before(tile.end_step, [&](uint4 step) {
      multiply_step<kType>(step, memory, own_multiply, acc);
      band.take(step.z >> kSlotShift, acc, &uint4::x);
      band.take(step.w >> kSlotShift, acc, &uint4::w);
    });
    __syncthreads();
    band.join(carry);
    tile = next;
    next = after_next;
  }
  write_band(arguments, share, band, warp, first_token);
}

}  // namespace sievemm::kernels::gather
