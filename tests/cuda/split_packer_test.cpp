#include "cuda/layouts/split/packer.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <cstring>

#include "cuda/layouts/split/tile.hpp"
#include "cuda/layouts/two_of_four/packer.hpp"
#include "cuda/random_bits.hpp"
#include "cuda/runtime/allocation.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

namespace packer = gpu::split_packer;
using kernels::split::Parts;
using kernels::two_of_four::kTilePieces;
using kernels::two_of_four::kTileRows;

template <class Word>
void expect_round_trip(DType dtype, unsigned percent) {
  constexpr int kColumns = Parts<Word>::Piece::kColumns;
  const Tensor matrix = random_bits(dtype, 131, 301, percent);
  const gpu::PackedTiles packed = packer::pack_on_host(matrix);
  const kernels::TiledMatrix w = packed.matrix();
  std::int64_t nonzeros = 0;
  for (int row = 0; row < 3 * kTileRows; ++row) {
    for (int piece = 0; piece < static_cast<int>(w.column_tiles) * kTilePieces; ++piece) {
      Parts<Word> parts;
      parts.load(w.tiles, gpu::two_of_four_packer::storage_of(*packed.index),
                 kernels::split::remainder_offset(w, row / kTileRows, piece / kTilePieces), row, piece);
      std::array<Word, kColumns> dense{};
      parts.expand(dense.data());
      for (int i = 0; i < kColumns; ++i) {
        ASSERT_EQ(dense[i], stored_bits(matrix, row, piece * kColumns + i)) << name(dtype);
        nonzeros += dense[i] != 0 ? 1 : 0;
      }
    }
  }
  EXPECT_EQ(packed.index->nonzeros, nonzeros);
}

TEST(SplitPacker, EveryWeightComesBack) {
  for (const unsigned percent : {0, 30, 100}) {
    for (const DType dtype : {DType::e4m3, DType::e5m2, DType::s8}) expect_round_trip<std::uint8_t>(dtype, percent);
    for (const DType dtype : {DType::f16, DType::bf16}) expect_round_trip<std::uint16_t>(dtype, percent);
    expect_round_trip<std::uint32_t>(DType::f32, percent);
  }
}

template <class Word>
void expect_each_place_once() {
  using Piece = Parts<Word>::Piece;
  for (unsigned nonzeros = 0; nonzeros < 1U << Piece::kGroupColumns; ++nonzeros) {
    std::array<Word, Piece::kColumns> dense{};
    for (int i = 0; i < Piece::kGroupColumns; ++i) dense[i] = (nonzeros >> i & 1) * (i + 1);
    Parts<Word> parts;
    EXPECT_EQ(parts.compress(dense.data(), 0x7f), std::popcount(nonzeros));
    EXPECT_EQ(parts.violates_pattern(), std::popcount(nonzeros) > Piece::kGroupColumns / 2);
    unsigned taken = 0;
    for (const unsigned metadata : {parts.first.metadata, parts.remainder.metadata}) {
      EXPECT_LT(metadata & 3, metadata >> 2 & 3);
      taken |= 1U << (metadata & 3) | 1U << (metadata >> 2 & 3);
    }
    EXPECT_EQ(taken, 15);
  }
}

TEST(SplitPacker, ThePartsOfEveryGroupHaveEachPlaceOnceInRisingOrder) {
  expect_each_place_once<std::uint8_t>();
  expect_each_place_once<std::uint16_t>();
  expect_each_place_once<std::uint32_t>();
}

TEST(SplitPacker, TheFirstPartOfAMatrixWithThePatternIsItsTwoOfFourLayout) {
  for (const DType dtype : kStructuredTypes) {
    const Tensor matrix = random_bits(dtype, 67, 301, 0);
    const gpu::PackedTiles plain = gpu::two_of_four_packer::pack_on_host(matrix).value();
    const gpu::PackedTiles split = packer::pack_on_host(matrix);
    ASSERT_EQ(split.index->tiles_bytes, plain.index->bytes());
    EXPECT_EQ(std::memcmp(split.memory.get(), plain.memory.get(), plain.index->bytes()), 0);
  }
}

TEST(SplitPacker, OnlyABrokenTileTakesMoreBytes) {
  const Tensor matrix =
      tensor_of(DType::f16, 200, 303, [](auto row, auto column) { return row == 199 && column >= 300; });
  const gpu::TileIndex index = packer::survey(matrix);
  EXPECT_EQ(packer::violating_tiles(index), 1);
  constexpr int kFirstPart = 208 * 304 + 20 * 512;
  EXPECT_EQ(index.offsets.back(), kFirstPart);
  EXPECT_EQ(index.bytes(), kFirstPart + 4608 + 20 * 8);
}

using GpuSplitPacker = GpuTest;

TEST_F(GpuSplitPacker, GivesTheHostsBytesForAnyStridesAndExpandsThem) {
  for (const DType dtype : kStructuredTypes) {
    for (const auto& [rows, columns] : {std::pair{5, 0}, {131, 517}, {256, 256}}) {
      const Tensor host = random_bits(dtype, rows, columns, 40);
      const gpu::PackedTiles expected = packer::pack_on_host(host);
      const Tensor by_rows = copy_to(host, cuda());
      const Tensor by_columns = copy_to(convert(host.transposed(), dtype), cuda());
      for (const TensorView& source : {TensorView(by_rows), TensorView(by_columns.transposed())}) {
        const gpu::PackedTiles packed = packer::pack_on_gpu(source, gpu::allocate, nullptr);
        EXPECT_EQ(packed.index->nonzeros, expected.index->nonzeros);
        ASSERT_EQ(packed.index->offsets, expected.index->offsets);
        const Tensor bytes = copy_to({packed.memory.get(), DType::u8, {packed.index->bytes()}, cuda()}, cpu());
        EXPECT_EQ(std::memcmp(bytes.data, expected.memory.get(), bytes.size()), 0) << to_string(host.shape);

        const Tensor dense = empty(dtype, host.shape, cuda());
        packer::expand(packed, dense.data, nullptr);
        const Tensor back = copy_to(dense, cpu());
        for (std::int64_t i = 0; i < host.size(); ++i) {
          ASSERT_EQ(load_bits(back.data, bit_width(dtype), i), stored_bits(host, i / columns, i % columns));
        }
      }
    }
  }
}

}  // namespace
}  // namespace sievemm::testing
