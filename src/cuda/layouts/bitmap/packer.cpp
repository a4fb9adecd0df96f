#include "cuda/layouts/bitmap/packer.hpp"

#include <omp.h>

#include <algorithm>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "cuda/layouts/bitmap/dense_tile.hpp"
#include "cuda/passes/dense_pass.hpp"
#include "cuda/runtime/allocation.hpp"

namespace sievemm::gpu::bitmap_packer {
namespace {

namespace bitmap = kernels::bitmap;
using kernels::u32;

bitmap::Format format_of(DType dtype) { return {bit_width(dtype) / 8}; }
u32 row_tiles(const Matrix& matrix) { return static_cast<u32>(ceil_div(matrix.rows(), bitmap::kTileRows)); }
u32 column_tiles(const Matrix& matrix) {
  return static_cast<u32>(ceil_div(matrix.columns(), format_of(matrix.dtype()).columns()));
}

/// Calls visit(tile, its number) from several threads. Each expands only the 64 rows that it is at.
template <class Word, class Visit>
void for_each_tile(const Matrix& matrix, Word nonzero_bits, Visit visit) {
  const std::int64_t columns = matrix.columns();
  const u32 tile_rows = row_tiles(matrix);
  const int threads = static_cast<int>(std::clamp<std::int64_t>(tile_rows, 1, omp_get_max_threads()));
  const std::int64_t height = std::min<std::int64_t>(bitmap::kTileRows, matrix.rows());
  const Tensor scratch = zeros(matrix.dtype(), {threads, height, columns});
#pragma omp parallel for num_threads(team(threads)) schedule(dynamic)
  for (u32 tile_row = 0; tile_row < tile_rows; ++tile_row) {
    Word* elements = scratch.as<Word>() + omp_get_thread_num() * height * columns;
    const std::int64_t top = std::int64_t{tile_row} * bitmap::kTileRows;
    const std::int64_t rows = std::min(height, matrix.rows() - top);
    for (std::int64_t row = 0; row < rows; ++row) matrix.read_row(top + row, 0, columns, elements + row * columns);
    const kernels::DenseMatrix<Word> dense{elements,    columns, 1, static_cast<u32>(rows), static_cast<u32>(columns),
                                           nonzero_bits};
    for (u32 column = 0; column < column_tiles(matrix); ++column) {
      visit(kernels::DenseTile(dense, 0, column), std::int64_t{tile_row} * column_tiles(matrix) + column);
    }
  }
}

std::int64_t tile_count(const Matrix& matrix) { return std::int64_t{row_tiles(matrix)} * column_tiles(matrix); }

/// `tile_nonzeros` has a count for each tile, along k and then down the rows.
std::shared_ptr<const TileIndex> index_of(const Matrix& matrix, std::span<const std::uint32_t> tile_nonzeros) {
  TileIndex index{.layout = Layout::bitmap,
                  .dtype = matrix.dtype(),
                  .rows = matrix.rows(),
                  .columns = matrix.columns(),
                  .row_tiles = row_tiles(matrix),
                  .column_tiles = column_tiles(matrix),
                  .offsets = {0}};
  for (const std::uint32_t count : tile_nonzeros) {
    index.nonzeros += count;
    index.offsets.push_back(index.offsets.back() + format_of(index.dtype).tile_bytes(count));
  }
  index.offsets.push_back(index.offsets.back() + format_of(index.dtype).empty_tile_bytes());
  index.tiles_bytes = static_cast<std::int64_t>(index.offsets.back());
  return std::make_shared<const TileIndex>(std::move(index));
}

KernelSource counter(DType dtype) { return {"cuda/layouts/bitmap/pack.cuh", instance("count_bitmap_tiles", dtype)}; }
KernelSource writer(DType dtype) { return {"cuda/layouts/bitmap/pack.cuh", instance("write_bitmap_tiles", dtype)}; }
KernelSource expander(DType dtype) { return {"cuda/layouts/bitmap/pack.cuh", instance("expand_bitmap_tiles", dtype)}; }

LaunchShape blocks(std::int64_t count) { return {.grid = {count, 1, 1}, .threads = kernels::kWarpgroupThreads}; }

template <class Word>
PackedTiles pack_words_on_host(const Matrix& matrix, Word nonzero_bits) {
  using Tile = kernels::DenseTile<Word>;
  std::vector<std::uint32_t> nonzeros(tile_count(matrix));
  for_each_tile(matrix, nonzero_bits, [&](const Tile& tile, std::int64_t number) {
    u32 count = 0;
    for (int thread = 0; thread < kernels::kWarpgroupThreads; ++thread) count += bitmap::count_run<Word>(tile, thread);
    nonzeros[number] = count;
  });
  const auto index = index_of(matrix, nonzeros);
  const std::span offsets(index->offsets);

  const Tensor memory = zeros(DType::u8, {index->bytes()});
  const auto write = [&](const Tile& tile, std::int64_t number) {
    const auto bytes = static_cast<u32>(offsets[number + 1] - offsets[number]);
    auto* words = reinterpret_cast<Word*>(memory.as<char>() + offsets[number]);
    for (u32 run = 0, before = 0; run < kernels::kWarpgroupThreads; ++run) {
      before = bitmap::Runs<Word>::write(tile, bitmap::thread_of_run(static_cast<int>(run)), before, words, bytes);
    }
  };
  for_each_tile(matrix, nonzero_bits, write);
  write(Tile({}, 0, 0), std::ssize(nonzeros));
  std::memcpy(memory.as<char>() + index->tiles_bytes, offsets.data(), offsets.size_bytes());
  return {index, {memory.owner, memory.data}, cpu()};
}

template <class Word>
PackedTiles pack_words_on_gpu(const TensorView& dense, Word nonzero_bits, const Allocator& allocator, Stream stream) {
  const Device device = dense.device;
  const kernels::DenseMatrix<Word> matrix{dense.as<Word>(),
                                          dense.strides[0],
                                          dense.strides[1],
                                          static_cast<u32>(dense.shape[0]),
                                          static_cast<u32>(dense.shape[1]),
                                          nonzero_bits};
  const std::int64_t tiles = tile_count(dense);
  const u32 across = std::max<u32>(column_tiles(dense), 1);

  std::vector<std::uint32_t> nonzeros(tiles);
  if (tiles > 0) {
    const Kernel count(device, counter(dense.dtype));
    const StreamMemory counts(tiles * sizeof(u32), device, stream);
    count.launch(blocks(tiles), stream, matrix, across, counts.data());
    copy({counts.data(), DType::u32, {tiles}, device}, {nonzeros.data(), DType::u32, {tiles}}, stream);
  }
  const auto index = index_of(dense, nonzeros);

  const std::shared_ptr<void> memory = allocator(index->bytes(), device);
  void* offsets = static_cast<char*>(memory.get()) + index->tiles_bytes;
  const Shape offsets_shape{std::ssize(index->offsets)};
  copy({index->offsets.data(), DType::u64, offsets_shape}, {offsets, DType::u64, offsets_shape, device}, stream);
  Kernel(device, writer(dense.dtype)).launch(blocks(tiles + 1), stream, matrix, across, offsets, memory.get());
  synchronize(device, stream);
  return {index, memory, device};
}

}  // namespace

std::int64_t min_bytes(const Matrix& matrix) {
  return tile_count(matrix) * format_of(matrix.dtype()).empty_tile_bytes();
}

PackedTiles pack_on_host(const Matrix& matrix) {
  return with_nonzero_bits(matrix.dtype(), [&](auto bits) { return pack_words_on_host(matrix, bits); });
}

PackedTiles pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream) {
  return with_nonzero_bits(dense.dtype, [&](auto bits) { return pack_words_on_gpu(dense, bits, allocator, stream); });
}

void expand(const PackedTiles& packed, void* dense, Stream stream) {
  const TileIndex& index = *packed.index;
  Kernel(packed.device, expander(index.dtype))
      .launch(blocks(index.tiles()), stream, packed.matrix(), static_cast<u32>(index.rows),
              static_cast<u32>(index.columns), dense);
}

std::vector<KernelSource> sources(DType dtype) { return {counter(dtype), writer(dtype), expander(dtype)}; }

}  // namespace sievemm::gpu::bitmap_packer
