#include "cuda/layouts/bitmap/packer.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/hybrid/codec.hpp"
#include "cuda/passes/dense_pass.hpp"
#include "cuda/runtime/allocation.hpp"

namespace sievemm::gpu {
namespace bitmap_packer {
namespace {

namespace bitmap = kernels::bitmap;
using bitmap::TileSize;
using kernels::kWarpgroupThreads;
using kernels::u32;

/// Calls visit(a Codec, the bits of a nonzero).
template <Layout kLayout, class Visit>
auto with_codec(DType dtype, Visit visit) {
  if constexpr (kLayout == Layout::hybrid) {
    return visit(kernels::hybrid::Codec{}, static_cast<kernels::u16>(element_format(dtype).nonzero_bits()));
  } else {
    return with_nonzero_bits(dtype, [&]<class Word>(Word bits) { return visit(bitmap::Codec<Word>{}, bits); });
  }
}

KernelSource source_of(std::string_view kernel, Layout layout, DType dtype) {
  const std::string codec =
      layout == Layout::bitmap ? instance("bitmap::Codec", dtype) : "sievemm::kernels::hybrid::Codec";
  return {"cuda/layouts/bitmap/pack.cuh", fmt::format("sievemm::kernels::{}_tiles<{}>", kernel, codec)};
}

u32 row_tiles(const Matrix& matrix) { return static_cast<u32>(ceil_div(matrix.rows(), bitmap::kTileRows)); }
u32 column_tiles(const Matrix& matrix) {
  return static_cast<u32>(ceil_div(matrix.columns(), bitmap::Format{bit_width(matrix.dtype()) / 8}.columns()));
}
std::int64_t tile_count(const Matrix& matrix) { return std::int64_t{row_tiles(matrix)} * column_tiles(matrix); }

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

/// `sizes` go along k and then down the rows.
std::shared_ptr<const TileIndex> index_of(Layout layout, const Matrix& matrix, std::span<const TileSize> sizes,
                                          u32 empty_bytes) {
  TileIndex index{.layout = layout,
                  .dtype = matrix.dtype(),
                  .rows = matrix.rows(),
                  .columns = matrix.columns(),
                  .row_tiles = row_tiles(matrix),
                  .column_tiles = column_tiles(matrix),
                  .offsets = {0}};
  for (const TileSize size : sizes) {
    index.nonzeros += size.nonzeros;
    index.offsets.push_back(index.offsets.back() + size.bytes);
  }
  index.offsets.push_back(index.offsets.back() + empty_bytes);
  index.tiles_bytes = static_cast<std::int64_t>(index.offsets.back());
  return std::make_shared<const TileIndex>(std::move(index));
}

LaunchShape blocks(std::int64_t count, u32 shared_bytes = 0) {
  return {.grid = {count, 1, 1}, .threads = kWarpgroupThreads, .shared_bytes = static_cast<int>(shared_bytes)};
}

template <class Codec>
PackedTiles pack_words_on_host(Layout layout, const Matrix& matrix, typename Codec::Word nonzero_bits) {
  using Tile = kernels::DenseTile<typename Codec::Word>;
  std::vector<TileSize> sizes(tile_count(matrix));
  std::vector<std::array<u32, kWarpgroupThreads>> counts(sizes.size() + 1);
  for_each_tile(matrix, nonzero_bits, [&](const Tile& tile, std::int64_t number) {
    for (int run = 0; run < kWarpgroupThreads; ++run)
      counts[number][run] = Codec::count(tile, bitmap::thread_of_run(run));
    sizes[number] = Codec::size_of(counts[number].data());
  });
  const auto index = index_of(layout, matrix, sizes, Codec::kEmptyBytes);
  const std::span offsets(index->offsets);

  const Tensor memory = zeros(DType::u8, {index->bytes()});
  const auto write = [&](const Tile& tile, std::int64_t number) {
    const auto bytes = static_cast<u32>(offsets[number + 1] - offsets[number]);
    for (int thread = 0; thread < kWarpgroupThreads; ++thread) {
      Codec::write(tile, thread, counts[number].data(), memory.as<kernels::u8>() + offsets[number], bytes);
    }
  };
  for_each_tile(matrix, nonzero_bits, write);
  write(Tile({}, 0, 0), std::ssize(sizes));
  std::memcpy(memory.as<char>() + index->tiles_bytes, offsets.data(), offsets.size_bytes());
  return {index, {memory.owner, memory.data}, cpu()};
}

template <class Codec>
PackedTiles pack_words_on_gpu(Layout layout, const TensorView& dense, typename Codec::Word nonzero_bits,
                              const Allocator& allocator, Stream stream) {
  using Word = Codec::Word;
  const Device device = dense.device;
  const kernels::DenseMatrix<Word> matrix{dense.as<Word>(),
                                          dense.strides[0],
                                          dense.strides[1],
                                          static_cast<u32>(dense.shape[0]),
                                          static_cast<u32>(dense.shape[1]),
                                          nonzero_bits};
  const std::int64_t tiles = tile_count(dense);
  const u32 across = std::max<u32>(column_tiles(dense), 1);

  std::vector<TileSize> sizes(tiles);
  u32 largest = Codec::kEmptyBytes;
  if (tiles > 0) {
    const Kernel measure(device, source_of("measure", layout, dense.dtype));
    const StreamMemory found(tiles * sizeof(TileSize), device, stream);
    measure.launch(blocks(tiles), stream, matrix, across, found.data());
    copy({found.data(), DType::u32, {tiles, 2}, device}, {sizes.data(), DType::u32, {tiles, 2}}, stream);
    largest = std::ranges::max(sizes, {}, &TileSize::bytes).bytes;
  }
  const auto index = index_of(layout, dense, sizes, Codec::kEmptyBytes);

  const std::shared_ptr<void> memory = allocator(index->bytes(), device);
  void* offsets = static_cast<char*>(memory.get()) + index->tiles_bytes;
  const Shape offsets_shape{std::ssize(index->offsets)};
  copy({index->offsets.data(), DType::u64, offsets_shape}, {offsets, DType::u64, offsets_shape, device}, stream);
  Kernel(device, source_of("write", layout, dense.dtype), Codec::kFullBytes)
      .launch(blocks(tiles + 1, largest), stream, matrix, across, offsets, memory.get());
  synchronize(device, stream);
  return {index, memory, device};
}

}  // namespace
}  // namespace bitmap_packer

template <Layout kLayout>
std::unique_ptr<PackedWeight> BitmapPacker<kLayout>::pack(const Matrix& matrix, Device device,
                                                          const WeightOptions& options) {
  const kernels::u32 empty_bytes =
      bitmap_packer::with_codec<kLayout>(matrix.dtype(), []<class Codec>(Codec, auto) { return Codec::kEmptyBytes; });
  require_room(matrix, bitmap_packer::tile_count(matrix) * empty_bytes, device);
  return std::make_unique<TiledWeight>(matrix.device().is_cuda()
                                           ? pack_on_gpu(values_on_gpu(matrix), allocator_of(options), options.stream)
                                           : pack_on_host(matrix),
                                       device, options);
}

template <Layout kLayout>
PackedTiles BitmapPacker<kLayout>::pack_on_host(const Matrix& matrix) {
  return bitmap_packer::with_codec<kLayout>(matrix.dtype(), [&]<class Codec>(Codec, auto bits) {
    return bitmap_packer::pack_words_on_host<Codec>(kLayout, matrix, bits);
  });
}

template <Layout kLayout>
PackedTiles BitmapPacker<kLayout>::pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream) {
  return bitmap_packer::with_codec<kLayout>(dense.dtype, [&]<class Codec>(Codec, auto bits) {
    return bitmap_packer::pack_words_on_gpu<Codec>(kLayout, dense, bits, allocator, stream);
  });
}

template <Layout kLayout>
void BitmapPacker<kLayout>::expand(const PackedTiles& packed, void* dense, Stream stream) {
  const TileIndex& index = *packed.index;
  Kernel(packed.device, bitmap_packer::source_of("expand", kLayout, index.dtype))
      .launch(bitmap_packer::blocks(index.tiles()), stream, packed.matrix(), static_cast<kernels::u32>(index.rows),
              static_cast<kernels::u32>(index.columns), dense);
}

template <Layout kLayout>
std::vector<KernelSource> BitmapPacker<kLayout>::sources(DType dtype) {
  using bitmap_packer::source_of;
  return {source_of("measure", kLayout, dtype), source_of("write", kLayout, dtype),
          source_of("expand", kLayout, dtype)};
}

template struct BitmapPacker<Layout::bitmap>;
template struct BitmapPacker<Layout::hybrid>;

}  // namespace sievemm::gpu
