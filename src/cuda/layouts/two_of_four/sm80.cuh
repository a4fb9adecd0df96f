// The 2:4 layout in the sm80 kernel.
#pragma once

#include "cuda/device/sm80/matmul.cuh"
#include "cuda/layouts/two_of_four/bare.cuh"

namespace sievemm::kernels {

/// A stage is like one tile of the block's size: the values by piece and row, then the metadata by atom and row. A
/// k-tile may start and end inside a swizzle atom, and has the metadata of all that it touches.
template <Config kConfig>
class Sm80Weights<kConfig, Layout::two_of_four, false> {
  static constexpr Sm80Config kSm80{kConfig};
  static constexpr int kElementBytes = bytes_of(kConfig.operands.w);
  static constexpr u32 kPieces = kSm80.chunks_of(kConfig.columns) / 2;
  static constexpr u32 kRoundPieces = kSm80.chunks_of(kConfig.instruction.k) / 2;
  static constexpr u32 kValuesPitch = kConfig.rows * two_of_four::kKeptBytes;
  static constexpr u32 kRowMetadataBytes = kSm80.strip_metadata_bytes() / kStripRows;
  static constexpr u32 kMetadataPitch = kConfig.rows * kRowMetadataBytes;
  using Coord = WarpCoord<kConfig>;

 public:
  __device__ explicit Sm80Weights(const WeightShare& share)
      : w_(share.w), origin_(share.origin), top_(share.top), memory_(share.memory) {
    if (kConfig.operands.can_be_bare() && origin_ != 0 && blockIdx.x == 0) trap_unless_packed(w_, origin_);
  }

  /// Past the last column the values are zeros, and the metadata that of the last tile: any that is valid will do. Past
  /// the last row both are the last strip's.
  __device__ void request(u32 stage, u32 k_tile) const {
    using namespace two_of_four;
    const Storage storage = Storage::of(w_, kElementBytes);
    const u8* tiles = w_.tiles + origin_;
    for_each_copy(
        stage, k_tile,
        [&](u32 destination, u32 row, u32 piece) {
          const u32 stored = min(row, w_.kept.rows - 1);
          const u64 values = storage.values_at(stored / kTileRows, min(piece, w_.kept.pieces - 1));
          ptx::copy_async_padded(destination, tiles + values + u64{stored % kTileRows} * kKeptBytes,
                                 piece < w_.kept.pieces ? kKeptBytes : 0);
        },
        [&](u32 destination, u32 row, u32 atom, u32 within) {
          const u64 metadata =
              storage.metadata_at(min(row / kTileRows, w_.row_tiles - 1), min(atom, w_.column_tiles - 1));
          ptx::copy_async(destination, tiles + metadata + within);
        });
  }

  __device__ void begin(u32 k_tile) { first_piece_ = first_piece(k_tile); }

  __device__ Strip<2 * kRoundPieces> load(u32 stage, int strip, int round) const {
    using namespace two_of_four;
    const u32 lane = lane_index();
    const Index piece{Coord::chunk() / 2, round * kRoundPieces};
    const u32 own_values =
        (piece.own + lane / kStripRows % kRoundPieces) * kValuesPitch + (Coord::row() + lane % kStripRows) * kKeptBytes;
    Strip<2 * kRoundPieces> w{};
    ptx::load_squares<2 * kRoundPieces>(w.words, address_of(stage) + ptx::opaque(own_values) +
                                                     piece.further * kValuesPitch + strip * kStripRows * kKeptBytes);
    // With selector 0, the first lanes of each four give the metadata: of a piece each, or in 8 bits of a piece's row.
    const u32 given = first_piece_ + piece.total() + (kElementBytes == 1 ? lane / 2 : lane) % kRoundPieces;
    const u32 row = lane / 4 * 2 + (kElementBytes == 1 ? lane % 2 : 0);
    const u32 own_metadata = given / kTilePieces * kMetadataPitch + Coord::row() * kRowMetadataBytes +
                             metadata_offset(kElementBytes, row, given % kTilePieces);
    w.metadata = inverted(
        ptx::load_shared_u32(metadata_of(stage) + ptx::opaque(own_metadata) + strip * kStripRows * kRowMetadataBytes));
    return w;
  }

 protected:
  /// Shares a stage's copies of 16 bytes among the threads. Each is for a row of W, and a piece or an atom.
  template <class CopyValues, class CopyMetadata>
  __device__ void for_each_copy(u32 stage, u32 k_tile, CopyValues copy_values, CopyMetadata copy_metadata) const {
    using namespace two_of_four;
    share_out<kConfig.threads(), kPieces, kConfig.rows>([&](Index own_piece, Index row) {
      const u32 destination = address_of(stage) + ptx::opaque(own_piece.own * kValuesPitch + row.own * kKeptBytes) +
                              own_piece.further * kValuesPitch + row.further * kKeptBytes;
      copy_values(destination, top_ + row.total(), k_tile * kPieces + own_piece.total());
    });
    share_out<kConfig.threads(), kSm80.metadata_atoms(), kMetadataPitch / kChunkBytes>([&](Index atom, Index chunk) {
      const u32 row = chunk.total() * (kChunkBytes / kRowMetadataBytes);
      const u32 destination = metadata_of(stage) + atom.total() * kMetadataPitch + chunk.total() * kChunkBytes;
      copy_metadata(destination, top_ + row, first_atom(k_tile) + atom.total(),
                    (top_ + row) % kTileRows * kRowMetadataBytes);
    });
  }

  const TiledMatrix& w_;

 private:
  static constexpr u32 first_atom(u32 k_tile) { return k_tile * kPieces / two_of_four::kTilePieces; }
  static constexpr u32 first_piece(u32 k_tile) { return k_tile * kPieces % two_of_four::kTilePieces; }

  __device__ u32 address_of(u32 stage) const { return memory_ + stage * kSm80.w_stage_bytes(); }
  __device__ u32 metadata_of(u32 stage) const { return address_of(stage) + kPieces * kValuesPitch; }

  u64 origin_;
  u32 top_;
  u32 memory_;
  u32 first_piece_ = 0;
};

}  // namespace sievemm::kernels
