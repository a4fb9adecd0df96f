#include "cuda/layouts/two_of_four/packer.hpp"

#include <atomic>

#include "core/parallel.hpp"
#include "cuda/layouts/two_of_four/tile.hpp"
#include "cuda/passes/dense_pass.hpp"

namespace sievemm::gpu::two_of_four_packer {
namespace {

using kernels::two_of_four::kTilePieces;
using kernels::two_of_four::kTileRows;
using kernels::two_of_four::Storage;

int tile_columns(DType dtype) { return kernels::kSwizzleBytes * 8 / bit_width(dtype); }

KernelSource compressor(DType dtype) {
  return {"cuda/layouts/two_of_four/pack.cuh", instance("compress_two_of_four", dtype)};
}
KernelSource expander(DType dtype) {
  return {"cuda/layouts/two_of_four/pack.cuh", instance("expand_two_of_four", dtype)};
}
KernelSource asserter() { return {"cuda/layouts/two_of_four/bare.cuh", "sievemm::kernels::assert_packed<>"}; }

/// Writes one row into its tiles. Returns its nonzeros, or -1 if it violates the pattern.
template <class Word>
std::int64_t compress_row(const Matrix& matrix, std::int64_t row, Word nonzero_bits, const Storage& storage,
                          kernels::u8* tiles) {
  using Piece = kernels::two_of_four::Piece<Word>;
  const std::int64_t pieces = std::int64_t{storage.column_tiles} * kTilePieces;
  std::vector<Word> dense(pieces * Piece::kColumns);
  if (row < matrix.rows()) matrix.read_row(row, 0, matrix.columns(), dense.data());
  std::int64_t nonzeros = 0;
  for (std::int64_t piece = 0; piece < pieces; ++piece) {
    Piece packed{};
    const int count = packed.compress(&dense[piece * Piece::kColumns], nonzero_bits);
    if (count < 0) return -1;
    nonzeros += count;
    packed.store(tiles, storage.slot(row, piece));
  }
  return nonzeros;
}

void compress(const TensorView& dense, const TileIndex& index, void* tiles, void* census, Stream stream) {
  if (index.tiles() == 0) return;
  with_nonzero_bits(dense.dtype, [&](auto nonzero_bits) {
    Kernel(dense.device, compressor(dense.dtype))
        .launch(block_for_each_tile(index, dense.device), stream, cut_into_tiles(dense, index), nonzero_bits, tiles,
                census);
  });
}

}  // namespace

TileIndex index_of(DType dtype, std::int64_t rows, std::int64_t columns) {
  TileIndex index{.layout = Layout::two_of_four, .dtype = dtype, .rows = rows, .columns = columns};
  const Storage storage = storage_of(index);
  index.row_tiles = storage.row_tiles;
  index.column_tiles = storage.column_tiles;
  index.kept = storage.kept;
  index.tiles_bytes = static_cast<std::int64_t>(storage.bytes());
  return index;
}

kernels::CutMatrix cut_into_tiles(const TensorView& dense, const TileIndex& index) {
  kernels::CutMatrix tiles = cut(dense, pattern_for(dense.dtype), kTileRows, tile_columns(dense.dtype));
  tiles.pieces_across = index.column_tiles;
  tiles.pieces = index.tiles();
  return tiles;
}

LaunchShape block_for_each_tile(const TileIndex& index, Device device) {
  return threads_for(index.tiles() * kernels::kPatternThreads, device);
}

std::int64_t packed_bytes(const Matrix& matrix) {
  return index_of(matrix.dtype(), matrix.rows(), matrix.columns()).bytes();
}

std::optional<PackedTiles> pack_on_host(const Matrix& matrix) {
  TileIndex index = index_of(matrix.dtype(), matrix.rows(), matrix.columns());
  // Not cleared, so a matrix that violates the pattern early costs almost nothing.
  const std::shared_ptr<void> memory(::operator new(index.bytes()), [](void* bytes) { ::operator delete(bytes); });
  std::atomic<std::int64_t> nonzeros = 0;
  std::atomic<bool> violates_pattern = false;
  FirstFailure failure;
#pragma omp parallel for schedule(dynamic, kTileRows) num_threads(team_if())
  for (std::int64_t row = 0; row < std::int64_t{index.row_tiles} * kTileRows; ++row) {
    failure.attempt([&] {
      if (violates_pattern) return;
      const std::int64_t count = with_nonzero_bits(index.dtype, [&](auto nonzero_bits) {
        return compress_row(matrix, row, nonzero_bits, storage_of(index), static_cast<kernels::u8*>(memory.get()));
      });
      if (count < 0) violates_pattern = true;
      nonzeros += count;
    });
  }
  failure.rethrow();
  if (violates_pattern) return std::nullopt;
  index.nonzeros = nonzeros;
  return PackedTiles{std::make_shared<const TileIndex>(std::move(index)), memory, cpu()};
}

std::optional<PackedTiles> pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream) {
  const Device device = dense.device;
  TileIndex index = index_of(dense.dtype, dense.shape[0], dense.shape[1]);
  const std::shared_ptr<void> memory = allocator(index.bytes(), device);
  const kernels::Census census =
      take_census(device, stream, [&](void* tally) { compress(dense, index, memory.get(), tally, stream); });
  if (census.violates_pattern != 0) return std::nullopt;
  index.nonzeros = static_cast<std::int64_t>(census.nonzeros);
  return PackedTiles{std::make_shared<const TileIndex>(std::move(index)), memory, device};
}

void queue_packing(const TensorView& dense, void* tiles, Stream stream) {
  compress(dense, index_of(dense.dtype, dense.shape[0], dense.shape[1]), tiles, nullptr, stream);
}

BareCheck bare_check(const TileIndex& index, Device device) {
  const kernels::TiledMatrix w{
      .tiles = nullptr, .offsets = nullptr, .row_tiles = 0, .column_tiles = 0, .kept = index.kept};
  return [w, kernel = Kernel(device, asserter())](const void* tiles, Stream stream) {
    kernel.launch({.threads = kernels::kWarpThreads}, stream, w, tiles);
  };
}

void expand(const PackedTiles& packed, void* dense, Stream stream) {
  const TileIndex& index = *packed.index;
  const TensorView shape(nullptr, index.dtype, {index.rows, index.columns});
  Kernel(packed.device, expander(index.dtype))
      .launch(block_for_each_tile(index, packed.device), stream, cut_into_tiles(shape, index), packed.memory.get(),
              dense);
}

std::vector<KernelSource> sources(DType dtype) { return {compressor(dtype), expander(dtype), asserter()}; }

}  // namespace sievemm::gpu::two_of_four_packer
