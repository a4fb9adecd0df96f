// The product on Hopper for W in the layout of tile.hpp. W's tiles stream into stages, where the sparse
// tensor cores read them as they are.
#pragma once

#include "cuda/device/sm90/roles.cuh"
#include "cuda/device/sm90/staged_weights.cuh"
#include "cuda/layouts/two_of_four/bare.cuh"

namespace sievemm::kernels {

/// What a block gets where it overhangs the matrix: a piece's values, and any type's metadata for a tile.
struct alignas(128) EmptyTile {
  u8 values[two_of_four::kTileRows * two_of_four::kKeptBytes] = {};
  u32 metadata[kWarpgroupThreads * metadata_words(1)] = {};

  constexpr EmptyTile() {
    for (u32& word : metadata) word = two_of_four::inverted(two_of_four::kEmptyMetadata);
  }
};

__device__ constexpr EmptyTile kEmptyTile;

/// For StagedWeights. A stage has the values of its tiles, along k and then down the rows, and then their metadata.
/// Rows that W lacks keep their old values, which reach only accumulators that are not stored.
template <Config kConfig>
class TwoOfFourTiles {
  static constexpr int kElementBytes = bytes_of(kConfig.operands.w);
  static constexpr int kMetadataWords = metadata_words(kElementBytes);
  static constexpr u32 kAtoms = kConfig.stage_atoms();
  static constexpr u32 kStageTiles = kConfig.row_tiles() * kAtoms;
  static constexpr u32 kPieces = two_of_four::kTilePieces;
  static constexpr u32 kValuesBytes = two_of_four::kTileValuesBytes;
  static constexpr u32 kPieceBytes = kValuesBytes / kPieces;
  static constexpr u32 kMetadataBytes = two_of_four::metadata_bytes(kElementBytes);

  static constexpr u32 values_of(u32 tile) { return tile * kValuesBytes; }
  static constexpr u32 metadata_of(u32 tile) { return values_of(kStageTiles) + tile * kMetadataBytes; }

 public:
  using Matrix = TiledMatrix;
  static constexpr bool kIsConstant = true;
  static constexpr u32 kTileBytes = StagedConfig{kConfig}.tile_bytes();
  static_assert(kTileBytes == kValuesBytes + kMetadataBytes);

  __device__ explicit TwoOfFourTiles(const TiledMatrix& w, u64 origin = 0) : w_(w), origin_(origin) {}

  __device__ u32 stage_bytes(u32 top) const {
    const u32 rows = storage().present(top * kWarpgroupRows, kConfig.rows);
    return rows * kAtoms * (kValuesBytes / kWarpgroupRows) + kStageTiles * kMetadataBytes;
  }

  __device__ void request(u32 stage, u32 barrier, u32 top, u32 left, u64 policy) const {
    if (top * kWarpgroupRows + kConfig.rows > w_.kept.rows || (left + kAtoms) * kPieces > w_.kept.pieces) {
#pragma unroll 1
      for (u32 row = 0; row < kConfig.row_tiles(); ++row) request_at_edge(stage, row, barrier, top + row, left, policy);
      return;
    }
    // Of one kind at a time, as the producer has few registers.
    const auto request_rows = [&](u32 room, u64 first, u32 row_units, u32 unit_bytes, u32 bytes) {
      const u8* source = at(first);
#pragma unroll
      for (u32 row = 0; row < kConfig.row_tiles(); ++row, source += u64{row_units} * unit_bytes) {
        ptx::bulk_copy(room + row * bytes, source, bytes, barrier, policy);
      }
    };
    request_rows(stage, (u64{top} * w_.kept.pieces + u64{left} * kPieces) * kPieceBytes, w_.kept.pieces, kPieceBytes,
                 kAtoms * kValuesBytes);
    request_rows(stage + metadata_of(0), storage().metadata_at(top, left), w_.column_tiles, kMetadataBytes,
                 kAtoms * kMetadataBytes);
  }

  /// One that is stored as a matrix of its own.
  __device__ static void request_tile(u32 stage, u32 tile, const u8* source, u32 barrier, u64 policy) {
    ptx::bulk_copy(stage + values_of(tile), source, kValuesBytes, barrier, policy);
    ptx::bulk_copy(stage + metadata_of(tile), source + kValuesBytes, kMetadataBytes, barrier, policy);
  }

  __device__ void prefetch(u32 top, u32 left, u32 right) const {
    const u32 pieces = min(right * kPieces, w_.kept.pieces) - left * kPieces;
#pragma unroll 1
    for (u32 row = top; row < min(top + kConfig.row_tiles(), w_.row_tiles); ++row) {
      ptx::prefetch_to_l2(at(storage().values_at(row, left * kPieces)), pieces * piece_bytes(row));
      ptx::prefetch_to_l2(at(storage().metadata_at(row, left)), (pieces + kPieces - 1) / kPieces * kMetadataBytes);
    }
  }

  __device__ void check_bare() const { trap_unless_packed(w_, origin_); }

  class KTile {
   public:
    __device__ KTile(u32 stage, u32 warpgroup) {
      w_ = ptx::plain_descriptor(stage + values_of(warpgroup * kTiles), kPieceBytes);
      const u32 own = stage + metadata_of(warpgroup * kTiles) + threadIdx.x % kWarpgroupThreads * kMetadataWords * 4;
#pragma unroll
      for (int i = 0; i < kTiles; ++i) {
        if constexpr (kMetadataWords == 2) {
          const uint2 stored = ptx::load_shared_uint2(own + i * kMetadataBytes);
          metadata_[i] = {two_of_four::inverted(stored.x), two_of_four::inverted(stored.y)};
        } else {
          metadata_[i].x = metadata_[i].y = two_of_four::inverted(ptx::load_shared_u32(own + i * kMetadataBytes));
        }
        ptx::pin(metadata_[i]);
      }
    }

    template <int kWidth>
    __device__ void start(uint4* acc, int tile, int atom, u64 x, bool adds) const {
      using Wgmma = ptx::Wgmma<kConfig.operands.w, kConfig.operands.x, kWidth>;
      constexpr int kSecondSelector = kMetadataWords == 1 ? 1 : 0;  // which threads' words hold the metadata
      const uint2 metadata = metadata_[tile * kAtoms + atom];
      const u64 w = ptx::advance_descriptor(w_, values_of(tile * kAtoms + atom));
      Wgmma::template multiply<0>(acc, w, x, adds, metadata.x);
      Wgmma::template multiply<kSecondSelector>(acc, ptx::advance_descriptor(w, 2 * kPieceBytes),
                                                ptx::advance_descriptor(x, kSwizzleBytes / 2), true, metadata.y);
    }

   private:
    static constexpr int kTiles = kConfig.warpgroup_tiles * kAtoms;

    u64 w_;
    uint2 metadata_[kTiles];
  };

 private:
  __device__ two_of_four::Storage storage() const { return two_of_four::Storage::of(w_, kElementBytes); }
  __device__ const u8* at(u64 offset) const { return w_.tiles + origin_ + offset; }
  __device__ u32 piece_bytes(u32 row) const {
    return storage().present(row * kWarpgroupRows) * two_of_four::kKeptBytes;
  }

  /// For a row of tiles. A piece past the last column meets zeros of X, so it must hold no NaN.
  __device__ void request_at_edge(u32 stage, u32 in_block, u32 barrier, u32 row, u32 left, u64 policy) const {
    const u32 bytes = piece_bytes(row);
    const u32 pieces = bytes > 0 ? w_.kept.pieces - left * kPieces : 0;
#pragma unroll 1
    for (u32 atom = 0; atom < kAtoms; ++atom) {
      const void* source = kEmptyTile.metadata;
      if (atom * kPieces < pieces) source = at(storage().metadata_at(row, left + atom));
      ptx::bulk_copy(stage + metadata_of(in_block * kAtoms + atom), source, kMetadataBytes, barrier, policy);
    }
    if (bytes == 0) return;
    const u8* values = at(storage().values_at(row, left * kPieces));
    const u32 step = bytes == kPieceBytes && pieces >= kAtoms * kPieces ? kAtoms * kPieces : 1;
#pragma unroll 1
    for (u32 piece = 0; piece < kAtoms * kPieces; piece += step, values += bytes) {
      ptx::bulk_copy(stage + values_of(in_block * kAtoms) + piece * kPieceBytes,
                     piece < pieces ? values : kEmptyTile.values, step * bytes, barrier, policy);
    }
  }

  const TiledMatrix& w_;
  u64 origin_;
};

template <Config kConfig>
__global__ void __launch_bounds__(kConfig.threads(), kConfig.register_shares())
    two_of_four_matmul(const __grid_constant__ ProductArguments job, const __grid_constant__ TiledMatrix w) {
  run_block<kConfig, StagedWeights<kConfig, TwoOfFourTiles<kConfig>>>(job, w);
}

}  // namespace sievemm::kernels
