#include "cuda/layouts/quantized/packer.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/log.hpp"
#include "core/parallel.hpp"
#include "cuda/jit/kernel.hpp"
#include "cuda/layouts/quantized/tile_codec.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/scale_range.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::gpu::quantized_layout {
namespace {

using kernels::kWarpgroupThreads;
using kernels::Scales;
using kernels::u32;
using kernels::u64;
using kernels::u8;
using kernels::quantized::CodeMatrix;
using kernels::quantized::TileCensus;
using kernels::quantized::TileWriter;

constexpr std::int64_t kPartAlignment = 16;

KernelSource tile_counter() { return {"cuda/layouts/quantized/pack.cuh", "sievemm::kernels::quantized::count_tiles"}; }
KernelSource tile_writer() { return {"cuda/layouts/quantized/pack.cuh", "sievemm::kernels::quantized::write_tiles"}; }

LaunchShape block_for_each(std::int64_t tiles) { return {.grid = {tiles, 1, 1}, .threads = kWarpgroupThreads}; }

template <class Value>
TensorView bytes_in(const std::vector<Value>& values) {
  return {values.data(), DType::u8, {static_cast<std::int64_t>(std::span(values).size_bytes())}};
}

/// Scales or zero points as in a ScaleTable. With k = 0 a kernel still reads a group.
Tensor table_of(const Matrix& matrix, const TensorView& stored, std::int64_t pitch, std::int64_t spare_rows) {
  const QuantizedParts parts(matrix);
  const std::int64_t bytes = byte_size(stored.dtype, 1);
  Tensor table = zeros(DType::u8, {(std::max<std::int64_t>(parts.groups_across(), 1) * pitch + spare_rows) * bytes});
  const std::int64_t across = parts.groups_across();
  with_elements(stored.dtype, [&]<class Words>(Words) {
#pragma omp parallel for schedule(static, kernels::kWarpgroupRows) \
    num_threads(team_if(across* pitch > kParallelWorkOfExpert))
    for (std::int64_t row = 0; row < matrix.rows(); ++row) {
      const std::int64_t first = parts.index_of(row, 0);
      for (std::int64_t group = 0; group < across; ++group) {
        Words::store(table.data, group * pitch + row, Words::load(stored.data, first + group));
      }
    }
  });
  return table;
}

CodeIndex code_index_of(const Matrix& matrix, const kernels::Quantization& how, const ScaleRange& range) {
  const QuantizedForm& form = QuantizedParts(matrix).form();
  return {.how = how,
          .table = {.pitch = static_cast<u32>(round_up(matrix.rows(), kernels::kWarpgroupRows)),
                    .unit = range.unit,
                    .factor = range.factor,
                    .fuses = range.fuses},
          .format = form.format,
          .group = form.group,
          .has_group_index = form.group_index.has_value(),
          .has_matrix_scale = form.matrix_scales.has_value(),
          .divides = form.divides,
          .matrix_scale = form.matrix_scales
                              ? static_cast<float>(decode(DType::f32, load_bits(form.matrix_scales->data, 32, 0)))
                              : 1};
}

/// A matrix's parts on the device that packs them.
class CodePacker {
 public:
  CodePacker(const Matrix& matrix, Layout layout, Device device, Stream stream) : device_(device), stream_(stream) {
    Arrangement columns = arrange(matrix, layout != Layout::two_of_four);
    const std::optional<ScaleRange> range = scale_range(matrix, columns.how);
    if (!range) {
      log_info("{} can't hold all of these weights, so they are multiplied in f64, slowly", name(matrix.dtype()));
      columns = arrange(matrix, false);
      columns.how = with_table(columns.how, Scales::in_f64);
    }
    if (columns.groups.empty()) columns.groups = {0};
    const kernels::quantized::Format format{layout, columns.how};
    index_ = {.layout = layout,
              .dtype = matrix.dtype(),
              .rows = matrix.rows(),
              .columns = matrix.columns(),
              .row_tiles = static_cast<u32>(ceil_div(matrix.rows(), kernels::kWarpgroupRows)),
              .column_tiles = static_cast<u32>(std::max<std::int64_t>(ceil_div(matrix.columns(), format.columns()), 1)),
              .codes = code_index_of(matrix, columns.how, range.value_or(ScaleRange{}))};

    const QuantizedForm& form = QuantizedParts(matrix).form();
    const u32 pitch = index_.codes.table.pitch;
    codes_ = on_device({form.values.data, DType::u8, {form.values.size()}});
    groups_ = on_device(bytes_in(columns.groups));
    if (!columns.order.empty()) order_ = on_device(bytes_in(columns.order));
    // A bitmap ends with a blank tile below the last row, which copies its scales like any other.
    const int spare_rows = format.is_bitmap() && columns.how.scales == Scales::in_tile ? kernels::kWarpgroupRows : 0;
    scales_ = on_device(table_of(matrix, form.scales, pitch, spare_rows));
    if (form.zero_points) zero_points_ = on_device(table_of(matrix, *form.zero_points, pitch, spare_rows));
    source_ = {format,
               codes_.as<u8>(),
               static_cast<u64>(form.values.shape[1]),
               static_cast<u32>(matrix.rows()),
               static_cast<u32>(matrix.columns()),
               order_.as<u32>(),
               groups_.as<u32>(),
               scales_.as<u8>(),
               zero_points_.as<u8>(),
               pitch};
  }

  std::optional<PackedTiles> pack(const Allocator& allocator) && {
    if (!size_tiles()) return std::nullopt;
    const std::vector<Part> parts = lay_out_table();
    const Tensor on_host = zeros(DType::u8, {device_.is_cuda() ? 0 : index_.bytes()});
    const std::shared_ptr<void> memory =
        device_.is_cuda() ? allocator(index_.bytes(), device_) : std::shared_ptr<void>(on_host.owner, on_host.data);
    auto* tiles = static_cast<u8*>(memory.get());
    if (device_.is_cuda() && index_.bytes() > 0) {
      const DeviceScope scope(device_, stream_);
      check(driver().cuMemsetD8Async(tiles, 0, index_.bytes(), stream_), "clear memory");
    }
    for (const auto& [start, part] : parts) copy(part, {tiles + start, DType::u8, part.shape, device_}, stream_);
    PackedTiles packed{std::make_shared<const TileIndex>(index_), memory, device_};
    write_tiles(tiles, packed.matrix().offsets);
    return packed;
  }

 private:
  using Part = std::pair<u64, TensorView>;

  Tensor on_device(const TensorView& bytes) const { return copy_to(bytes, device_, stream_); }

  TileWriter writer_of(std::int64_t tile) const {
    return {source_, static_cast<u32>(tile / index_.column_tiles), static_cast<u32>(tile % index_.column_tiles)};
  }

  std::vector<TileCensus> count_tiles() const {
    std::vector<TileCensus> tiles(index_.tiles());
    if (device_.is_cuda() && !tiles.empty()) {
      const Tensor counts = empty(DType::u8, bytes_in(tiles).shape, device_);
      Kernel(device_, tile_counter())
          .launch(block_for_each(index_.tiles()), stream_, source_, index_.column_tiles, counts.data);
      copy(counts, {tiles.data(), DType::u8, counts.shape}, stream_);
      return tiles;
    }
    for (std::int64_t tile = 0; tile < index_.tiles(); ++tile) {
      for (int thread = 0; thread < kWarpgroupThreads; ++thread) {
        const TileCensus own = writer_of(tile).count(thread);
        tiles[tile] = {tiles[tile].nonzeros + own.nonzeros, tiles[tile].violates_pattern || own.violates_pattern};
      }
    }
    return tiles;
  }

  bool size_tiles() {
    const std::vector<TileCensus> tiles = count_tiles();
    if (std::ranges::any_of(tiles, &TileCensus::violates_pattern)) return false;
    for (const TileCensus& tile : tiles) index_.nonzeros += tile.nonzeros;
    const u64 fixed_bytes = source_.format.fixed_bytes();
    index_.tiles_bytes = static_cast<std::int64_t>(tiles.size() * fixed_bytes);
    if (!source_.format.is_bitmap()) return true;
    index_.offsets = {0};
    for (std::size_t i = 0; i <= tiles.size(); ++i) {
      const u32 nonzeros = i < tiles.size() ? tiles[i].nonzeros : 0;
      index_.offsets.push_back(index_.offsets.back() + fixed_bytes + kernels::bitmap::Format{1}.tile_bytes(nonzeros));
    }
    index_.tiles_bytes = static_cast<std::int64_t>(index_.offsets.back());
    return true;
  }

  /// Gives what follows the tiles, each with its start.
  std::vector<Part> lay_out_table() {
    std::vector<Part> parts;
    const auto append = [&](const Tensor& part, bool is_needed) -> u64 {
      if (!is_needed || part.data == nullptr || index_.rows == 0) return 0;
      parts.emplace_back(index_.tiles_bytes, part);
      index_.tiles_bytes += round_up(part.size(), kPartAlignment);
      return parts.back().first;
    };
    CodeIndex& codes = index_.codes;
    const Scales scales = codes.how.scales;
    codes.table.scales = append(scales_, scales != Scales::in_tile);
    codes.table.zero_points = append(zero_points_, scales != Scales::in_tile);
    codes.table.groups =
        append(groups_, codes.has_group_index || scales == Scales::by_column || scales == Scales::in_f64);
    codes.table.order = append(order_, true);
    if (!index_.offsets.empty()) parts.emplace_back(index_.tiles_bytes, bytes_in(index_.offsets));
    return parts;
  }

  void write_tiles(u8* tiles, const u64* offsets) const {
    const std::int64_t count = index_.tiles() + (offsets != nullptr ? 1 : 0);
    if (device_.is_cuda() && count > 0) {
      Kernel(device_, tile_writer())
          .launch(block_for_each(count), stream_, source_, index_.column_tiles, offsets, tiles);
      return synchronize(device_, stream_);
    }
    for (std::int64_t tile = 0; tile < count; ++tile) {
      const u64 start = offsets != nullptr ? offsets[tile] : tile * source_.format.fixed_bytes();
      const auto bytes = static_cast<u32>(offsets != nullptr ? offsets[tile + 1] - start : 0);
      std::array<u32, kWarpgroupThreads> lengths{};
      for (int run = 0; run < kWarpgroupThreads; ++run)
        lengths.at(run) = writer_of(tile).count(kernels::bitmap::thread_of_run(run)).nonzeros;
      for (int thread = 0; thread < kWarpgroupThreads; ++thread)
        writer_of(tile).write(thread, tiles + start, bytes, lengths.data());
    }
  }

  Device device_;
  Stream stream_;
  TileIndex index_{};
  Tensor codes_;
  Tensor order_;
  Tensor groups_;
  Tensor scales_;
  Tensor zero_points_;
  CodeMatrix source_{};
};

}  // namespace

std::optional<PackedTiles> pack_codes(const Matrix& matrix, Layout layout, Device device, const Allocator& allocator,
                                      Stream stream) {
  return CodePacker(matrix, layout, device, stream).pack(allocator);
}

std::vector<KernelSource> packer_sources() { return {tile_counter(), tile_writer()}; }

}  // namespace sievemm::gpu::quantized_layout
