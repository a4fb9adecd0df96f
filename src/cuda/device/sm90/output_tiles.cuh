#pragma once

#include "cuda/device/epilogue/epilogue.cuh"
#include "cuda/device/epilogue/y_stage.cuh"
#include "cuda/device/scheduler/cluster_inbox.cuh"
#include "cuda/device/scheduler/cluster_reduction.cuh"
#include "cuda/device/scheduler/partial_sums.cuh"
#include "cuda/device/scheduler/tasks.cuh"

namespace sievemm::kernels {

/// All that a consumer warp does around its kernel's main loop: it walks the CTA's segments, has
/// multiply(acc, stretch) sum each, and takes the accumulators to Y, by way of other blocks where they share a tile.
template <Config kConfig>
class OutputTiles {
 public:
  /// `memory` is the block's shared memory.
  __device__ OutputTiles(const ProductArguments& job, Tasks<kConfig> tasks, u32 warp, u32 memory, u32 inbox_barrier)
      : job_(job), tasks_(tasks), cta_(job), warp_(warp), memory_(memory), inbox_barrier_(inbox_barrier) {}

  template <class Multiply>
  __device__ void produce(Multiply multiply) {
    if constexpr (kConfig.cluster_reduction) {
      produce_in_cluster(multiply);
    } else {
      produce_in_turn(multiply);
    }
  }

 private:
  using TileAccumulators = AccumulatorsOf<kConfig, kConfig.tokens>;
  using Piece = PieceAccumulators<kConfig>;
  using PieceResults = Results<Piece::kChunks>;
  static constexpr u32 kPieceTokens = kConfig.piece_tokens();
  static constexpr u32 kTilePieces = kConfig.tokens / kPieceTokens;
  static constexpr u32 kPieces = kConfig.warpgroup_tiles * kTilePieces;
  static constexpr int kPairs = PieceResults::kPairs;
  static constexpr bool kHasYStage = kConfig.staged_tokens > 0;
  static constexpr Type kPlainType = usual_y_type(kConfig.operands.x);
  static constexpr bool kStagesPlain = kHasYStage && bytes_of(kPlainType) == 2;

  /// Where the warpgroup's accumulators start in Y.
  struct Corner {
    OutputPart part;
    u32 top;
    u32 token;
  };

  /// The launch ahead may use Y, the epilogue's operands or the scratch memory. X has arrived, so it has ended, and
  /// this only makes its writes visible.
  __device__ static void wait_for_memory() { ptx::wait_for_previous_launch(); }

  __device__ u32 warpgroup() const { return warp_ / kWarpgroupWarps; }

  __device__ Corner corner_of(u32 tile) const {
    const Place place = tasks_.place_of(tile);
    const u32 row_tile =
        cta_.first_row_tile(place.row_block) + warpgroup() % kConfig.row_groups() * kConfig.warpgroup_tiles;
    return {{job_.output, place.matrix, place.end_token}, row_tile * kWarpgroupRows, place.first_token};
  }

  __device__ static Stretch stretch_of(Segment segment, Corner corner) {
    const u32 tokens = kConfig.grouped ? uniform(corner.part.end_token - corner.token) : 0;
    return {corner.part.matrix, tokens, corner.top, segment.first_k_tile, segment.k_tiles()};
  }

  template <class Multiply>
  __device__ void produce_in_cluster(Multiply multiply) const {
    const Schedule& schedule = job_.schedule;
    const Segment segment = schedule.segment_of(cta_.index, schedule.cut(cta_.index).tile);
    BlockAccumulators<kConfig> acc;
    const Corner corner = corner_of(segment.tile);
    multiply(acc, stretch_of(segment, corner));
    wait_for_memory();
    const u32 row = corner.top + own_row();
    if constexpr (kConfig.has_inbox()) {
      const ClusterInbox<kConfig> inbox(memory_, inbox_barrier_, schedule.parts, warp_);
      store_totals(inbox, acc, corner, row + inbox.row_shift());
    } else {
      store_totals(ClusterReduction<kConfig>(memory_, schedule.parts, warpgroup()), acc, corner, row);
    }
  }

  template <class Reduction>
  __device__ void store_totals(const Reduction& reduction, BlockAccumulators<kConfig>& acc, Corner corner,
                               u32 row) const {
    if (is_plain()) {
      return reduction.complete(
          acc, [&](Piece& piece, u32 offset) { store_plain(piece.chunks, corner.part, row, corner.token + offset); });
    }
    const Scaling scaling(corner.part, row);
    reduction.complete(acc, [&](Piece& piece, u32 offset) {
      scaling.apply<Piece>(piece.chunks, corner.token + offset);
      const Patch<kPairs> patch = patch_at(corner.part, row, corner.token + offset);
      uint2 bits[kPairs];
      PieceResults(piece.chunks).finish(job_.output, patch, bits);
      patch.store(job_.output, bits);
    });
  }

  template <class Multiply>
  __device__ void produce_in_turn(Multiply multiply) {
    const PartialSums partial(job_, tasks_.schedule(), cta_, warp_);
    for (Segment segment{}; tasks_.next(segment);) {
      const Corner corner = corner_of(segment.tile);
      // Decided ahead, while the first operands are on their way.
      const bool is_usual = kStagesPlain && uniform(u32{is_plain() && is_staged(segment)}) != 0;
      BlockAccumulators<kConfig> acc;
      multiply(acc, stretch_of(segment, corner));
      wait_for_memory();
      if (is_usual) {
        stage_as<kPlainType>(acc, corner, false);
      } else if (is_whole(segment) || partial.complete(acc, segment)) {
        store(acc, corner, is_staged(segment));
      }
      __syncwarp();  // or ptxas takes the warp for divergent in the main loop too
    }
    if (kHasYStage) YStage<kConfig>::drain();
  }

  __device__ bool is_whole(Segment segment) const { return segment.k_tiles() == job_.schedule.k_tiles; }

  /// Each warp arrives at a shared tile by itself, and the stage takes all four.
  __device__ bool is_staged(Segment segment) const {
    return kHasYStage && job_.staging != Staging::none && is_whole(segment);
  }

  __device__ void store(BlockAccumulators<kConfig>& acc, Corner corner, bool staged) const {
    const Output& output = job_.output;
    if (is_plain() && !kStagesPlain) {
#pragma unroll
      for (u32 piece = 0; piece < kPieces; ++piece) {
        store_plain(&acc.chunks[piece * Piece::kChunks], corner.part, row_of(corner, piece), token_of(corner, piece));
        __syncwarp();
      }
      return;
    }
#pragma unroll
    for (int tile = 0; tile < kConfig.warpgroup_tiles; ++tile) {
      Scaling(corner.part, corner.top + tile * kWarpgroupRows + own_row())
          .apply<TileAccumulators>(&acc.chunks[tile * TileAccumulators::kChunks], corner.token);
    }
    if (staged && !output.has_later_terms) {
      return stages_rows() ? stage_at_once<true>(acc, corner) : stage_at_once<false>(acc, corner);
    }
#pragma unroll 1
    for (u32 piece = 0; piece < kPieces; ++piece) {
      if (is_past_end(corner, piece)) continue;
      const Patch<kPairs> patch = patch_at(corner.part, row_of(corner, piece), token_of(corner, piece));
      uint2 bits[kPairs];
      PieceResults(acc.template piece<Piece::kChunks>(piece).chunks).finish(output, patch, bits);
      if (staged) {
        stage(bits, corner, piece, output.terms.gated, stages_rows());
      } else {
        patch.store(output, bits);
      }
    }
  }

  /// The thread's first row in a piece, and the piece's first token.
  __device__ static u32 row_of(Corner corner, u32 piece) {
    return corner.top + piece / kTilePieces * kWarpgroupRows + own_row();
  }
  __device__ static u32 token_of(Corner corner, u32 piece) { return corner.token + piece % kTilePieces * kPieceTokens; }

  __device__ static Patch<kPairs> patch_at(OutputPart part, u32 row, u32 first_token) {
    return {part, row, first_token + threadIdx.x % 4 * 2};
  }

  __device__ static bool is_past_end(Corner corner, u32 piece) {
    return kConfig.grouped && token_of(corner, piece) >= corner.part.end_token;
  }

  /// The next launch waits for the epilogue, and each of its choices is a jump to code that no cache holds yet. So the
  /// usual case goes straight through.
  __device__ bool is_plain() const { return job_.output.is_plain; }

  __device__ void store_plain(const uint4* chunks, OutputPart part, u32 row, u32 first_token) const {
    uint2 bits[kPairs];
    const Patch<kPairs> patch = patch_at(part, row, first_token);
    if constexpr (kPlainType == Type::s32) {
      PieceResults(chunks).template narrow<Type::f32>(bits);  // which leaves the bits as they are
      patch.template store_pairs<u32>(job_.output.y, bits);
    } else {
      PieceResults(chunks).template narrow<kPlainType>(bits);
      patch.template store_pairs<u16>(job_.output.y, bits);
    }
  }

  __device__ bool stages_rows() const { return kConfig.stages_rows() && job_.staging == Staging::rows; }

  /// The usual case needs no choice for each piece, and no loop.
  template <bool kByRows>
  __device__ void stage_at_once(const BlockAccumulators<kConfig>& acc, Corner corner) const {
    if (job_.output.y.type == Type::f16) return stage_as<Type::f16>(acc, corner, kByRows);
    stage_as<Type::bf16>(acc, corner, kByRows);
  }

  template <Type kType>
  __device__ void stage_as(const BlockAccumulators<kConfig>& acc, Corner corner, bool by_rows) const {
#pragma unroll
    for (u32 piece = 0; piece < kPieces; ++piece) {
      if (is_past_end(corner, piece)) continue;
      uint2 bits[kPairs];
      PieceResults(&acc.chunks[piece * Piece::kChunks]).template narrow<kType>(bits);
      stage(bits, corner, piece, false, by_rows);
    }
  }

  __device__ void stage(const uint2 (&bits)[kPairs], Corner corner, u32 piece, bool gated, bool by_rows) const {
    if constexpr (kHasYStage) {
      const YStage<kConfig> room(job_, memory_ + kConfig.x_bytes(), warp_, gated);
      const u32 top = corner.top + piece / kTilePieces * kWarpgroupRows;
      const u32 offset = piece % kTilePieces * kPieceTokens;
      if (by_rows) return room.put_rows(bits, top, corner.token, offset);
      room.put(bits, top, corner.token, offset, corner.part.end_token);
    }
  }

  const ProductArguments& job_;
  Tasks<kConfig> tasks_;
  Cta<kConfig> cta_;
  u32 warp_;
  u32 memory_;
  u32 inbox_barrier_;
};

}  // namespace sievemm::kernels
