// The three ways in which a thread finds the scales and zero points of its two rows:
//
//   ScaleReader(w, row)
//   open(tiles, thread, left)    as a Reader's
//   of_pair(pair)                in turn
//   factors()                    what is left for the accumulators of the two rows
#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/device/ptx/convert.cuh"
#include "cuda/device/ptx/memory.cuh"
#include "cuda/layouts/quantized/converters.cuh"

namespace sievemm::kernels::quantized {

/// Of two weights, in the halves of each word.
struct GroupScales {
  u32 scales;            ///< in X's type, times ScaleTable::unit
  u32 zero_points;       ///< in X's type
  u32 zero_point_bytes;  ///< as stored

  __device__ GroupScales of_one(int half) const {
    return {ptx::twice(scales, half), ptx::twice(zero_points, half), ptx::twice(zero_point_bytes, half)};
  }
};

/// From what is stored to a GroupScales.
template <Operands kOperands>
class ScaleConverter {
  static constexpr Quantization kHow = kOperands.quantization;
  static constexpr Type kX = kOperands.x;

 public:
  ScaleConverter() = default;
  __device__ explicit ScaleConverter(float unit) : unit_(unit), units_(ptx::narrow<kX>({unit, unit}).x) {}

  /// Two scales lie side by side as in memory, from the lowest byte.
  __device__ GroupScales operator()(uint2 scales, u32 zero_point_bytes) const {
    return with_zero_points(converted(scales), zero_point_bytes);
  }

  __device__ static float widen(u32 scale) { return ptx::widen<kHow.scale_type>(scale); }

  __device__ static GroupScales with_zero_points(u32 scales, u32 bytes) {
    return {scales, Converter<Code::int8, kX>::pair(bytes ^ 0x80 * kBothHalves, 0, ZeroPoints<kX, false>{}), bytes};
  }

 private:
  __device__ u32 converted(uint2 two) const {
    using Pairs = ptx::Pairs<kX>;
    if constexpr (kHow.scales_as_they_are(kX)) return Pairs::multiply(two.x, units_);
    // fp4 has so many scales that a way through f32 would slow it by a tenth.
    if constexpr (kX == Type::bf16 && kHow.scale_type == Type::e4m3) {
      constexpr u32 kTwoTo120 = 0x7b80 * kBothHalves;
      const u32 with_signs = ptx::permute(two.x, 0, 0x9180);
      return Pairs::multiply(Pairs::multiply(with_signs << 4 & 0x87f0 * kBothHalves, kTwoTo120), units_);
    }
    if constexpr (kX == Type::bf16 && kHow.scale_type == Type::e8m0) {
      constexpr u32 kMin = 0x0040 * kBothHalves;
      return Pairs::multiply(ptx::max_bf16_pairs(ptx::permute(two.x, 0, 0x4140) << 7, kMin), units_);
    }
    constexpr int kBits = 8 * bytes_of(kHow.scale_type);
    if constexpr (kBits < 32) two = {two.x % (1U << kBits), two.x >> kBits};
    return ptx::narrow<kX>({widen(two.x) * unit_, widen(two.y) * unit_}).x;
  }

  float unit_;
  u32 units_;
};

/// Entries of a matrix's ScaleTable. A row past the end gets one of the last two.
template <Operands kOperands>
class TableRows {
  static constexpr Quantization kHow = kOperands.quantization;

 public:
  TableRows() = default;
  __device__ TableRows(const TiledMatrix& w, u32 row) : w_(&w), row_(min(row, w.table.pitch - 2)) {}

  __device__ u32 scale(u32 group, int second_row) const {
    if constexpr (bytes_of(kHow.scale_type) == 4) return entry<u32>(w_->table.scales, group, second_row);
    if constexpr (bytes_of(kHow.scale_type) == 2) return entry<u16>(w_->table.scales, group, second_row);
    return entry<u8>(w_->table.scales, group, second_row);
  }

  __device__ u32 zero_point(u32 group, int second_row) const {
    return kHow.has_zero_points ? entry<u8>(w_->table.zero_points, group, second_row) : 0;
  }

  /// A k-tile may overhang the matrix, where X is zero.
  __device__ u32 group_of(u32 column) const {
    return __ldg(reinterpret_cast<const u32*>(w_->tiles + w_->table.groups) + min(column, max(w_->columns, 1U) - 1));
  }

 private:
  template <class Word>
  __device__ u32 entry(u64 start, u32 group, int second_row) const {
    return __ldg(reinterpret_cast<const Word*>(w_->tiles + start) + u64{group} * w_->table.pitch + row_ + second_row);
  }

  const TiledMatrix* w_;
  u32 row_;
};

template <Operands kOperands, Scales kScales = kOperands.quantization.scales>
class ScaleReader;

/// The scale goes to the accumulators, so no weight is rounded. bf16 has the range of those, so there its power of two
/// goes to the codes, or a sum could overflow that the scale would have brought back.
template <Operands kOperands>
class ScaleReader<kOperands, Scales::of_row> {
  static constexpr Quantization kHow = kOperands.quantization;
  static constexpr Type kX = kOperands.x;

 public:
  static constexpr bool kScalesCodes = kX == Type::bf16 || !kHow.is_integer();

  ScaleReader() = default;
  __device__ ScaleReader(const TiledMatrix& w, u32 row) {
    const TableRows<kOperands> table(w, row);
    const auto scale = [&](int second) {
      return ScaleConverter<kOperands>::widen(table.scale(0, second)) * w.table.factor;
    };
    const float2 powers{power_in(scale(0)), power_in(scale(1))};
    const float bias = __int_as_float((127 + kHow.bias_in(kX)) << 23);
    factors_ = {scale(0) * inverse_of(powers.x), scale(1) * inverse_of(powers.y)};
    rows_ = ScaleConverter<kOperands>::with_zero_points(ptx::narrow<kX>({powers.x * bias, powers.y * bias}).x,
                                                        table.zero_point(0, 0) | table.zero_point(0, 1) << 16);
  }

  __device__ void open(u32 /*tiles*/, u32 /*thread*/, u32 /*left*/) const {}
  __device__ GroupScales of_pair(int pair) const { return rows_.of_one(pair % 2); }
  __device__ float2 factors() const { return factors_; }

 private:
  __device__ static float power_in(float scale) {
    constexpr float kMin = 0x1p-100F;  // which leaves every code a normal number
    return kX == Type::f16 ? 1 : fminf(fmaxf(__int_as_float(__float_as_int(scale) & 0x7f800000), kMin), 1);
  }
  __device__ static float inverse_of(float power) { return __int_as_float((254 << 23) - __float_as_int(power)); }

  GroupScales rows_;
  float2 factors_;
};

template <Operands kOperands>
class ScaleReader<kOperands, Scales::in_tile> {
  static constexpr Quantization kHow = kOperands.quantization;
  static constexpr Format kFormat{kOperands.layout, kHow};
  static constexpr int kScaleBytes = bytes_of(kHow.scale_type);

 public:
  static constexpr bool kScalesCodes = true;

  ScaleReader() = default;
  __device__ ScaleReader(const TiledMatrix& w, u32 /*row*/) : convert_(w.table.unit), factor_(w.table.factor) {}

  __device__ void open(u32 tiles, u32 thread, u32 /*left*/) {
    const u32 row = thread / 4 * 2 % kHow.scale_rows();
    scales_ = tiles + row * kScaleBytes;
    zero_points_ = tiles + kHow.zero_points_offset() + row;
  }

  static constexpr bool starts_group(int pair) {
    return pair % 2 == 0 && column_of(0, pair, kFormat.is_sparse()) % kHow.group == 0;
  }

  __device__ GroupScales of_pair(int pair) { return of_both_rows(pair).of_one(pair % 2); }

  __device__ GroupScales of_both_rows(int pair) {
    if (starts_group(pair)) {
      const int column = column_of(0, pair, kFormat.is_sparse());
      const int start = kFormat.scales_start(column);
      const int number = kFormat.scale_number(0, column);
      const u32 zero_points = kHow.has_zero_points ? ptx::load_shared_u16(zero_points_ + start + number) : 0;
      rows_ = convert_(load_two(scales_ + start + number * kScaleBytes), ptx::permute(zero_points, 0, 0x4140));
    }
    return rows_;
  }

  __device__ float2 factors() const { return {factor_, factor_}; }

 private:
  __device__ static uint2 load_two(u32 address) {
    if constexpr (kScaleBytes == 4) return ptx::load_shared_uint2(address);
    return {kScaleBytes == 2 ? ptx::load_shared_u32(address) : ptx::load_shared_u16(address), 0};
  }

  ScaleConverter<kOperands> convert_;
  float factor_;
  u32 scales_;
  u32 zero_points_;
  GroupScales rows_;
};

/// Each weight's group is looked up, through the L1 cache. That keeps the columns in their order, which 2:4 needs.
template <Operands kOperands>
class ScaleReader<kOperands, Scales::by_column> {
  static constexpr Format kFormat{kOperands.layout, kOperands.quantization};
  static constexpr int kScaleBits = 8 * bytes_of(kOperands.quantization.scale_type);

 public:
  static constexpr bool kScalesCodes = true;

  ScaleReader() = default;
  __device__ ScaleReader(const TiledMatrix& w, u32 row)
      : table_(w, row), convert_(w.table.unit), factor_(w.table.factor) {}

  __device__ void open(u32 tiles, u32 thread, u32 left) {
    metadata_ = tiles + kFormat.metadata_start() + metadata_offset(row_of(static_cast<int>(thread), 0), 0);
    left_ = left + column_of(static_cast<int>(thread), 0, kFormat.is_sparse());
  }

  __device__ GroupScales of_pair(int pair) const {
    const int column = column_of(0, pair, kFormat.is_sparse());
    const int row = pair % 2;
    u32 indices = 0b0100;
    if constexpr (kFormat.is_sparse()) {
      const int offset = column / kTileColumns * kFormat.fixed_bytes() + metadata_offset(row, column % kTileColumns);
      indices = ptx::load_shared_u16(metadata_ + offset) >> threadIdx.x % 4 * 4;
    }
    const u32 first = table_.group_of(left_ + column + (indices & 3));
    const u32 second = table_.group_of(left_ + column + (indices >> 2 & 3));
    uint2 scales{table_.scale(first, row), table_.scale(second, row)};
    if constexpr (kScaleBits < 32) scales.x |= scales.y << kScaleBits;
    return convert_(scales, table_.zero_point(first, row) | table_.zero_point(second, row) << 16);
  }

  __device__ float2 factors() const { return {factor_, factor_}; }

 private:
  TableRows<kOperands> table_;
  ScaleConverter<kOperands> convert_;
  float factor_;
  u32 metadata_;
  u32 left_;
};

}  // namespace sievemm::kernels::quantized
