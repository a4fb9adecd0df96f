// How each layout of W reaches the sm80 kernel's registers. request() starts the copies of a later k-tile into a stage,
// begin() comes when a k-tile's have landed, and load() gives one strip for one round of instructions.
#pragma once

#include "cuda/device/sm80/units.cuh"
#include "cuda/layouts/split/tile.hpp"

namespace sievemm::kernels {

/// A block's share of W.
struct WeightShare {
  const TiledMatrix& w;
  u32 rows;  ///< of all W
  u32 top;
  Segment k_tiles;
  u32 memory;  ///< the shared memory that follows the stages of X
};

template <Config kConfig, Family kFamily = kConfig.operands.family>
class Sm80Weights;

template <Config kConfig>
class Sm80Weights<kConfig, Family::dense> {
  using Unit = UnitFor<kConfig>;

 public:
  __device__ explicit Sm80Weights(const WeightShare& share)
      : loader_(share.w, share.rows, share.top), memory_(share.memory) {}

  __device__ void request(u32 stage, u32 k_tile) const { loader_.request(address_of(stage), k_tile); }
  __device__ void begin(u32 /*k_tile*/) const {}

  __device__ Strip<Unit::kStripWords> load(u32 stage, int strip, int round) const {
    Strip<Unit::kStripWords> w{};
    Unit::load_w(w.words, address_of(stage), strip, round);
    return w;
  }

 private:
  __device__ u32 address_of(u32 stage) const { return memory_ + stage * Sm80Config{kConfig}.w_stage_bytes(); }

  PanelLoader<kConfig, kConfig.rows, true> loader_;
  u32 memory_;
};

/// A stage is like one tile of the block's size: the values by piece and row, then the metadata by atom and row. A
/// k-tile may start and end inside a swizzle atom, and has the metadata of all that it touches.
template <Config kConfig>
class Sm80Weights<kConfig, Family::two_of_four> {
  static constexpr Sm80Config kSm80{kConfig};
  static constexpr int kElementBytes = bytes_of(kConfig.operands.w);
  static constexpr u32 kPieces = kSm80.chunks_of(kConfig.columns) / 2;
  static constexpr u32 kRoundPieces = kSm80.chunks_of(kConfig.instruction.k) / 2;
  static constexpr u32 kValuesPitch = kConfig.rows * two_of_four::kKeptBytes;
  static constexpr u32 kRowMetadataBytes = kSm80.strip_metadata_bytes() / kStripRows;
  static constexpr u32 kMetadataPitch = kConfig.rows * kRowMetadataBytes;
  static constexpr bool kCanOverhang = two_of_four::kTilePieces % kPieces != 0;
  using Coord = WarpCoord<kConfig>;

 public:
  __device__ explicit Sm80Weights(const WeightShare& share) : w_(share.w), top_(share.top), memory_(share.memory) {}

  /// Past the last column the values are zeros, and the metadata that of the last tile: any that is valid will do.
  /// `kRemainders` takes those of a split matrix instead. A missing one comes as zeros, which no valid metadata is.
  template <bool kRemainders = false>
  __device__ void request(u32 stage, u32 k_tile) const {
    using namespace two_of_four;
    share_out<kConfig.threads(), kPieces, kConfig.rows>([&](Index own_piece, Index row) {
      const u32 piece = first_piece(k_tile) + own_piece.total();
      const u32 atom = first_atom(k_tile) + piece / kTilePieces;
      const u32 destination = address_of(stage) + ptx::opaque(own_piece.own * kValuesPitch + row.own * kKeptBytes) +
                              own_piece.further * kValuesPitch + row.further * kKeptBytes;
      const u32 within = (piece % kTilePieces * kTileRows + in_tile(row.total())) * kKeptBytes;
      if (kRemainders) return copy_of_remainder(destination, row.total(), atom, within);
      const u8* values = tile_at(row.total(), atom) + within;
      if (kCanOverhang) return ptx::copy_async_padded(destination, values, atom < w_.column_tiles ? kKeptBytes : 0);
      ptx::copy_async(destination, values);
    });
    share_out<kConfig.threads(), kSm80.metadata_atoms(), kMetadataPitch / kChunkBytes>([&](Index atom, Index chunk) {
      const u32 row = chunk.total() * (kChunkBytes / kRowMetadataBytes);
      const u32 destination = metadata_of(stage) + atom.total() * kMetadataPitch + chunk.total() * kChunkBytes;
      const u32 column = first_atom(k_tile) + atom.total();
      if (kRemainders)
        return copy_of_remainder(destination, row, column, kMetadataOffset + in_tile(row) * kRowMetadataBytes);
      ptx::copy_async(destination, tile_at(row, column) + kMetadataOffset + in_tile(row) * kRowMetadataBytes);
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
                             metadata_offset(kElementBytes, row, given % kTilePieces) - kMetadataOffset;
    w.metadata =
        ptx::load_shared_u32(metadata_of(stage) + ptx::opaque(own_metadata) + strip * kStripRows * kRowMetadataBytes);
    return w;
  }

 private:
  static constexpr u32 first_atom(u32 k_tile) { return k_tile * kPieces / two_of_four::kTilePieces; }
  static constexpr u32 first_piece(u32 k_tile) { return k_tile * kPieces % two_of_four::kTilePieces; }

  __device__ u32 address_of(u32 stage) const { return memory_ + stage * kSm80.w_stage_bytes(); }
  __device__ u32 metadata_of(u32 stage) const { return address_of(stage) + kPieces * kValuesPitch; }
  __device__ u32 in_tile(u32 row) const { return (top_ + row) % two_of_four::kTileRows; }

  /// Past either end it is the last.
  __device__ const u8* tile_at(u32 row, u32 atom) const {
    constexpr u64 kBytes = two_of_four::tile_bytes(kElementBytes);
    const u32 row_tile = min((top_ + row) / two_of_four::kTileRows, w_.row_tiles - 1);
    const u32 column_tile = kCanOverhang ? min(atom, w_.column_tiles - 1) : atom;
    return w_.tiles + u64{row_tile} * w_.column_tiles * kBytes + column_tile * kBytes;
  }

  __device__ void copy_of_remainder(u32 destination, u32 row, u32 atom, u32 within) const {
    const u64 offset = split::remainder_offset(w_, (top_ + row) / two_of_four::kTileRows, atom);
    ptx::copy_async_padded(destination, w_.tiles + offset + within, offset != 0 ? kChunkBytes : 0);
  }

  const TiledMatrix& w_;
  u32 top_;
  u32 memory_;
  u32 first_piece_ = 0;
};

}  // namespace sievemm::kernels
