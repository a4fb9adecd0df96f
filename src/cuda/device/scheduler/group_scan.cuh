#pragma once

#include "cuda/device/config.hpp"
#include "cuda/device/scheduler/groups.hpp"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

/// For a whole warp: finds the tiles of a grouped product, in rising order. It looks at 32 matrices at a time, one in
/// each lane. An end that is less than one before it counts as that, so no token belongs to two matrices.
template <Config kConfig>
class GroupScan {
  static constexpr u32 kBlockTokens = kConfig.tokens;
  static constexpr u32 kStep = kConfig.width_step();

 public:
  __device__ GroupScan(const Groups& groups, const Schedule& schedule) : groups_(groups), schedule_(schedule) {
    load(0);
  }

  /// Of all matrices. It ends the scan.
  __device__ u32 count_tiles() {
#pragma unroll 1
    while (first_matrix_ < groups_.count) advance();
    return tiles_before_;
  }

  /// False if there is no such tile.
  __device__ bool find(u32 tile, Place& place) {
    if (groups_.ends == nullptr) {
      const u32 each = tiles_of(groups_.tokens_each);
      place = place_in(tile / each, tile / each * groups_.tokens_each, groups_.tokens_each, tile % each);
      return tile / each < groups_.count;
    }
#pragma unroll 1
    while (tile - tiles_before_ >= __reduce_add_sync(kAllLanes, tiles_of(own_tokens_))) {
      if (first_matrix_ >= groups_.count) return false;
      advance();
    }
    const u32 end_tile = tiles_before_ + running_sum(tiles_of(own_tokens_));
    const u32 lane = count_lanes(end_tile <= tile);
    const u32 tokens = from_lane(lane, own_tokens_);
    place = place_in(first_matrix_ + lane, from_lane(lane, own_end_) - tokens, tokens,
                     tile + tiles_of(tokens) - from_lane(lane, end_tile));
    return true;
  }

 private:
  __device__ static u32 blocks_of(u32 tokens) { return (tokens + kBlockTokens - 1) / kBlockTokens; }
  __device__ u32 tiles_of(u32 tokens) const { return blocks_of(tokens) * schedule_.row_blocks; }

  /// A matrix's blocks are equally wide, so that those with the same rows move along k together.
  __device__ Place place_in(u32 matrix, u32 first_token, u32 tokens, u32 tile) const {
    const u32 blocks = blocks_of(tokens);
    const TileCoord coord = raster(tile, schedule_.row_blocks, blocks);
    const u32 width = kStep == kBlockTokens ? kStep : (tokens + blocks * kStep - 1) / (blocks * kStep) * kStep;
    const u32 first = coord.token_block * width;
    return {matrix, coord.row_block, first_token + first, first_token + min(first + width, tokens)};
  }

  __device__ void load(u32 first_token) {
    own_end_ = max(groups_.end_of(min(first_matrix_ + lane_index(), groups_.count - 1)), first_token);
    if (count_lanes(own_end_ < from_lane_before(own_end_)) > 0) own_end_ = running_max(own_end_);
    const u32 before = from_lane_before(own_end_);
    own_tokens_ = own_end_ - (lane_index() == 0 ? first_token : before);
  }

  __device__ void advance() {
    tiles_before_ += __reduce_add_sync(kAllLanes, tiles_of(own_tokens_));
    first_matrix_ += kWarpThreads;
    load(from_lane(kWarpThreads - 1, own_end_));
  }

  const Groups& groups_;
  const Schedule& schedule_;
  u32 first_matrix_ = 0;
  u32 tiles_before_ = 0;
  u32 own_end_ = 0;
  u32 own_tokens_ = 0;
};

}  // namespace sievemm::kernels
