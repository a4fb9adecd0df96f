// What a kernel knows of a quantised W, whatever X's type. layouts/quantized/tile.hpp has the diagram of its tiles.
#pragma once

#include "cuda/device/types.hpp"

namespace sievemm::kernels {

/// Each has a Converter.
enum class Code : u8 { none, int4, int8, e4m3, e2m1 };

/// Where a kernel finds a weight's scale and zero point.
enum class Scales : u8 {
  of_row,     ///< in the ScaleTable, which has one for each row
  in_tile,    ///< beside the codes: each run of `group` columns is in one group
  by_column,  ///< in the ScaleTable, under the group of each column. That is slower, and takes any groups
  in_f64,     ///< likewise, but X's type can't hold the weights, so the tensor cores can't multiply them
};

struct Quantization {
  static constexpr int kTileColumns = 128;
  static constexpr int kMinGroup = 16;

  Code code = Code::none;
  Scales scales = Scales::of_row;
  Type scale_type = Type::f16;
  int group = 0;                  ///< in a tile: 16, 32, 64 or 128
  bool rows_share_scale = false;  ///< all of a tile's
  bool has_zero_points = false;

  friend constexpr bool operator==(const Quantization&, const Quantization&) = default;

  constexpr int bits() const { return code == Code::int4 || code == Code::e2m1 ? 4 : 8; }
  constexpr bool is_integer() const { return code == Code::int4 || code == Code::int8; }

  /// A float code is laid into the fields of X's type as it is, and then reads too small by 2 to this power.
  constexpr int bias_in(Type x) const {
    return is_integer() ? 0 : (x == Type::f16 ? 15 : 127) - (code == Code::e4m3 ? 7 : 1);
  }
  /// Whether one multiply-add could both convert and scale a pair: see FusedConverter. Its scale is then 2 to this
  /// power too large.
  constexpr bool can_fuse() const { return code == Code::int4 && scales == Scales::in_tile && !has_zero_points; }
  static constexpr int fused_bias_in(Type x) { return x == Type::f16 ? 21 : 133; }
  /// Such scales never pass through f32.
  constexpr bool scales_as_they_are(Type x) const { return is_integer() && scale_type == x; }

  // The parts of a tile.
  constexpr int code_bytes(bool is_sparse) const {
    return kWarpgroupRows * kTileColumns * bits() / (is_sparse ? 16 : 8);
  }
  static constexpr int metadata_bytes(bool is_sparse) { return is_sparse ? kWarpgroupRows * kTileColumns / 8 : 0; }
  constexpr int tile_groups() const { return scales == Scales::in_tile ? kTileColumns / group : 0; }
  constexpr int scale_rows() const { return rows_share_scale ? 2 : kWarpgroupRows; }
  constexpr int zero_points_offset() const { return tile_groups() * scale_rows() * bytes_of(scale_type); }
  constexpr int scale_bytes() const {
    return (zero_points_offset() + (has_zero_points ? tile_groups() * scale_rows() : 0) + 15) / 16 * 16;
  }
  constexpr int tile_bytes(bool is_sparse) const {
    return code_bytes(is_sparse) + metadata_bytes(is_sparse) + scale_bytes();
  }
};

/// What a quantised matrix keeps behind its tiles. Each place counts bytes from the first tile, and is 0 if there is no
/// such part.
struct ScaleTable {
  u64 scales = 0;       ///< [groups, pitch], unless they are in the tiles
  u64 zero_points = 0;  ///< likewise
  u64 groups = 0;       ///< u32: the group of each column of the tiles
  u64 order = 0;        ///< u32: the column of the matrix that each column of the tiles is
  u32 pitch = 0;        ///< the rows of whole tiles
  /// A power of two that brings the scales into the range of X's type, and what undoes that in the accumulators. The
  /// second includes the matrix's own scale.
  float unit = 1;
  float factor = 1;
  bool fuses = false;  ///< the scales leave room for Quantization::fused_bias_in()
};

}  // namespace sievemm::kernels
