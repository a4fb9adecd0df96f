#include "cuda/layouts/quantized/unpacker.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "cuda/layouts/quantized/tile_codec.hpp"
#include "cuda/plan/types.hpp"
#include "sievemm/memory.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::gpu::quantized_layout {
namespace {

/// A packed matrix in host memory. Columns are those of the tiles.
class HostTiles {
 public:
  explicit HostTiles(const PackedTiles& packed)
      : index_(*packed.index),
        table_(index_.codes.table),
        format_{index_.layout, index_.codes.how},
        memory_(copy_to({packed.memory.get(), DType::u8, {index_.tiles_bytes}, packed.device}, cpu())) {}

  std::int64_t source_column(std::int64_t column) const {
    return table_.order != 0 ? word(table_.order, column) : column;
  }

  std::int64_t group_of(std::int64_t column) const {
    if (table_.groups != 0) return word(table_.groups, column);
    return index_.codes.group.columns == Group::kAll ? 0 : column / index_.codes.group.columns;
  }

  /// Calls visit(group, its scale, its zero point) for each of a row's groups, and maybe more than once.
  template <class Visit>
  void for_each_group(std::int64_t row, std::int64_t groups, const Visit& visit) const {
    const kernels::Quantization& how = format_.how;
    const int bytes = bytes_of(how.scale_type);
    for (std::int64_t group = 0; group < groups && table_.scales != 0; ++group) {
      const std::int64_t entry = group * table_.pitch + row;
      visit(group, at(table_.scales) + entry * bytes, at(table_.zero_points) + entry);
    }
    for (std::int64_t column = 0; column < index_.columns && table_.scales == 0; column += how.group) {
      const auto in_tile = static_cast<int>(column % format_.columns());
      const kernels::u8* part =
          at(start_of(row / kernels::kWarpgroupRows, column / format_.columns())) + format_.scales_start(in_tile);
      const std::int64_t number = format_.scale_number(static_cast<int>(row % kernels::kWarpgroupRows), in_tile);
      visit(group_of(column), part + number * bytes, part + how.zero_points_offset() + number);
    }
  }

  /// Calls set(row, column, code) for each weight in a row of tiles.
  template <class ZeroPoint, class Set>
  void for_each_code(std::int64_t row_tile, const ZeroPoint& zero_point, const Set& set) const {
    for (std::int64_t tile = 0; tile < index_.column_tiles; ++tile) {
      const std::int64_t top = row_tile * kernels::kWarpgroupRows;
      const std::int64_t left = tile * format_.columns();
      const auto is_inside = [&](int row, int column) {
        return top + row < index_.rows && left + column < index_.columns;
      };
      const auto bytes = static_cast<kernels::u32>(start_of(row_tile, tile + 1) - start_of(row_tile, tile));
      for (int thread = 0; thread < kernels::kWarpgroupThreads; ++thread) {
        kernels::quantized::read_codes(
            format_, at(start_of(row_tile, tile)), bytes, thread,
            [&](int row, int column) -> kernels::u8 {
              return is_inside(row, column) ? zero_point(top + row, left + column) : 0;
            },
            [&](int row, int column, kernels::u32 code) {
              if (is_inside(row, column)) set(top + row, left + column, code);
            });
      }
    }
  }

 private:
  const kernels::u8* at(std::uint64_t start) const { return memory_.as<kernels::u8>() + start; }
  std::int64_t word(std::uint64_t start, std::int64_t i) const {
    return reinterpret_cast<const kernels::u32*>(at(start))[i];
  }

  std::uint64_t start_of(std::int64_t row_tile, std::int64_t column_tile) const {
    const std::int64_t tile = row_tile * index_.column_tiles + column_tile;
    return format_.is_bitmap() ? index_.offsets[tile] : tile * format_.fixed_bytes();
  }

  const TileIndex& index_;
  kernels::ScaleTable table_;
  kernels::quantized::Format format_;
  Tensor memory_;
};

Tensor group_index_of(const HostTiles& tiles, const TileIndex& index) {
  Tensor groups = zeros(DType::s32, {1, index.columns});
  for (std::int64_t column = 0; column < index.columns; ++column) {
    groups.as<std::int32_t>()[tiles.source_column(column)] = static_cast<std::int32_t>(tiles.group_of(column));
  }
  return groups;
}

}  // namespace

Matrix unpack_codes(const PackedTiles& packed) {
  const TileIndex& index = *packed.index;
  const CodeIndex& codes = index.codes;
  const HostTiles tiles(packed);
  const std::int64_t across = group_count(index.columns, codes.group.columns);
  const std::int64_t group_rows =
      codes.group.rows == Group::kAll ? std::max<std::int64_t>(index.rows, 1) : codes.group.rows;
  const Tensor scales = zeros(host_type(codes.how.scale_type), {group_count(index.rows, codes.group.rows), across});
  const Tensor zero_points = zeros(DType::s8, scales.shape);
  const std::int64_t scale_bytes = byte_size(scales.dtype, 1);
  for (std::int64_t row = 0; row < index.rows; row += group_rows) {
    tiles.for_each_group(row, across, [&](std::int64_t group, const kernels::u8* scale, const kernels::u8* zero_point) {
      const std::int64_t entry = row / group_rows * across + group;
      std::copy_n(scale, scale_bytes, scales.as<kernels::u8>() + entry * scale_bytes);
      if (codes.how.has_zero_points) zero_points.as<kernels::u8>()[entry] = *zero_point;
    });
  }

  const int width = codes.how.bits();
  const Tensor values =
      zeros(description_of(codes.format).stored_dtype(), {index.rows, ceil_div(index.columns, 8 / width)});
  const auto zero_point = [&](std::int64_t row, std::int64_t column) {
    return zero_points.as<kernels::u8>()[row / group_rows * across + tiles.group_of(column)];
  };
  const auto set = [&](std::int64_t row, std::int64_t column, kernels::u32 code) {
    store_bits(values.as<char>() + row * values.shape[1], width, tiles.source_column(column), code);
  };
#pragma omp parallel for num_threads(team_if(index.tiles() > 64))
  for (std::int64_t row_tile = 0; row_tile < index.row_tiles; ++row_tile)
    tiles.for_each_code(row_tile, zero_point, set);

  QuantizedForm form{codes.format, codes.group, index.dtype, values, scales};
  if (codes.how.has_zero_points) form.zero_points = zero_points;
  if (codes.has_group_index) form.group_index = group_index_of(tiles, index);
  if (codes.has_matrix_scale) form.matrix_scales = copy_to({&codes.matrix_scale, DType::f32, {1}}, cpu());
  form.divides = codes.divides;
  return {index.rows, index.columns, std::move(form)};
}

void expand_codes(const PackedTiles& packed, void* dense, Stream stream) {
  const Tensor real = dequantize(unpack_codes(packed), packed.index->dtype);
  copy(real, {dense, real.dtype, real.shape, packed.device}, stream);
}

}  // namespace sievemm::gpu::quantized_layout
