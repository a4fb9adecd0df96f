#include "cuda/layouts/split/packer.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "cuda/layouts/split/tile.hpp"
#include "cuda/layouts/two_of_four/packer.hpp"
#include "cuda/passes/dense_pass.hpp"
#include "cuda/runtime/allocation.hpp"

namespace sievemm::gpu::split_packer {
namespace {

using kernels::u8;
using kernels::two_of_four::kTilePieces;
using kernels::two_of_four::kTileRows;
using two_of_four_packer::block_for_each_tile;
using two_of_four_packer::cut_into_tiles;

KernelSource surveyor(DType dtype) { return {"cuda/layouts/split/pack.cuh", instance("survey_split", dtype)}; }
KernelSource compressor(DType dtype) { return {"cuda/layouts/split/pack.cuh", instance("compress_split", dtype)}; }
KernelSource expander(DType dtype) { return {"cuda/layouts/split/pack.cuh", instance("expand_split", dtype)}; }

std::int64_t tile_bytes(DType dtype) { return kernels::two_of_four::tile_bytes(bit_width(dtype) / 8); }

/// Calls visit(parts, tile, row, piece) from several threads, each with whole tiles. Returns the nonzeros.
template <class Word, class Visit>
std::int64_t for_each_piece(const Matrix& matrix, const TileIndex& index, Word nonzero_bits, const Visit& visit) {
  constexpr int kColumns = kernels::two_of_four::Piece<Word>::kColumns;
  const std::int64_t pieces = std::int64_t{index.column_tiles} * kTilePieces;
  std::int64_t nonzeros = 0;
  FirstFailure failure;
#pragma omp parallel for schedule(dynamic, kTileRows) reduction(+ : nonzeros) num_threads(team_if())
  for (std::int64_t row = 0; row < std::int64_t{index.row_tiles} * kTileRows; ++row) {
    failure.attempt([&] {
      std::vector<Word> dense(pieces * kColumns);
      if (row < matrix.rows()) matrix.read_row(row, 0, matrix.columns(), dense.data());
      for (std::int64_t piece = 0; piece < pieces; ++piece) {
        kernels::split::Parts<Word> parts;
        nonzeros += parts.compress(&dense[piece * kColumns], nonzero_bits);
        visit(parts, row / kTileRows * index.column_tiles + piece / kTilePieces, row, piece);
      }
    });
  }
  failure.rethrow();
  return nonzeros;
}

// These two set the byte of each tile that violates the pattern, and return the nonzeros.

std::int64_t mark_on_host(const Matrix& matrix, const TileIndex& index, std::vector<u8>& violating) {
  return with_nonzero_bits(index.dtype, [&](auto nonzero_bits) {
    return for_each_piece(matrix, index, nonzero_bits, [&](const auto& parts, std::int64_t tile, auto, auto) {
      if (parts.violates_pattern()) violating[tile] = 1;
    });
  });
}

std::int64_t mark_on_gpu(const TensorView& dense, const TileIndex& index, std::vector<u8>& violating, Stream stream) {
  if (violating.empty()) return 0;
  const Device device = dense.device;
  const DeviceScope scope(device, stream);
  const StreamMemory marks(violating.size(), device, stream);
  check(driver().cuMemsetD8Async(marks.data(), 0, violating.size(), stream), "clear memory");
  const kernels::Census census = take_census(device, stream, [&](void* tally) {
    with_nonzero_bits(dense.dtype, [&](auto nonzero_bits) {
      Kernel(device, surveyor(dense.dtype))
          .launch(block_for_each_tile(index, device), stream, cut_into_tiles(dense, index), nonzero_bits, marks.data(),
                  tally);
    });
  });
  copy({marks.data(), DType::u8, {index.tiles()}, device}, {violating.data(), DType::u8, {index.tiles()}}, stream);
  return static_cast<std::int64_t>(census.nonzeros);
}

}  // namespace

TileIndex survey(const Matrix& matrix, Stream stream) {
  TileIndex index = two_of_four_packer::index_of(matrix.dtype(), matrix.rows(), matrix.columns());
  index.layout = Layout::split;
  std::vector<u8> violating(index.tiles());
  index.nonzeros = matrix.device().is_cuda()
                       ? mark_on_gpu(std::get<DenseForm>(matrix.form()).values, index, violating, stream)
                       : mark_on_host(matrix, index, violating);
  index.offsets.reserve(violating.size());
  for (const u8 is_violating : violating) {
    index.offsets.push_back(is_violating != 0 ? index.tiles_bytes : 0);
    index.tiles_bytes += is_violating * tile_bytes(index.dtype);
  }
  return index;
}

std::int64_t violating_tiles(const TileIndex& index) { return index.tiles() - std::ranges::count(index.offsets, 0U); }

PackedTiles pack_on_host(const Matrix& matrix) {
  const auto index = std::make_shared<const TileIndex>(survey(matrix));
  const Tensor memory = empty(DType::u8, {index->bytes()}, cpu());
  u8* tiles = memory.as<u8>();
  const kernels::two_of_four::Storage storage = two_of_four_packer::storage_of(*index);
  with_nonzero_bits(index->dtype, [&](auto nonzero_bits) {
    for_each_piece(matrix, *index, nonzero_bits, [&](const auto& parts, std::int64_t tile, auto row, auto piece) {
      parts.store(tiles, storage, index->offsets[tile], row, piece);
    });
  });
  std::ranges::copy(index->offsets, reinterpret_cast<std::uint64_t*>(tiles + index->tiles_bytes));
  return {index, {memory.owner, memory.data}, cpu()};
}

PackedTiles pack_on_gpu(const TensorView& dense, const Allocator& allocator, Stream stream) {
  const Device device = dense.device;
  const auto index = std::make_shared<const TileIndex>(survey(dense, stream));
  const std::shared_ptr<void> memory = allocator(index->bytes(), device);
  if (index->tiles() == 0) return {index, memory, device};
  void* offsets = static_cast<u8*>(memory.get()) + index->tiles_bytes;
  copy({index->offsets.data(), DType::u64, {index->tiles()}}, {offsets, DType::u64, {index->tiles()}, device}, stream);
  with_nonzero_bits(dense.dtype, [&](auto nonzero_bits) {
    Kernel(device, compressor(dense.dtype))
        .launch(block_for_each_tile(*index, device), stream, cut_into_tiles(dense, *index), nonzero_bits, offsets,
                memory.get());
  });
  synchronize(device, stream);
  return {index, memory, device};
}

void expand(const PackedTiles& packed, void* dense, Stream stream) {
  const TileIndex& index = *packed.index;
  const TensorView shape(nullptr, index.dtype, {index.rows, index.columns});
  Kernel(packed.device, expander(index.dtype))
      .launch(block_for_each_tile(index, packed.device), stream, cut_into_tiles(shape, index), packed.matrix(), dense);
}

std::vector<KernelSource> sources(DType dtype) { return {surveyor(dtype), compressor(dtype), expander(dtype)}; }

}  // namespace sievemm::gpu::split_packer
