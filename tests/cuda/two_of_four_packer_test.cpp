#include "cuda/layouts/two_of_four/packer.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "cuda/layouts/two_of_four/tile.hpp"
#include "cuda/random_bits.hpp"
#include "cuda/runtime/allocation.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

namespace packer = gpu::two_of_four_packer;
namespace layout = kernels::two_of_four;

template <class Word>
void expect_round_trip(DType dtype) {
  using Piece = layout::Piece<Word>;
  const Tensor matrix = random_bits(dtype, 67, 301);
  const gpu::PackedTiles packed = packer::pack_on_host(matrix).value();
  std::int64_t nonzeros = 0;
  for (int row = 0; row < 2 * layout::kTileRows; ++row) {
    for (int piece = 0; piece < static_cast<int>(packed.index->column_tiles) * layout::kTilePieces; ++piece) {
      Piece kept{};
      kept.load(packed.matrix().tiles, packer::storage_of(*packed.index).slot(row, piece));
      std::array<Word, Piece::kColumns> dense{};
      kept.expand(dense.data());
      for (int i = 0; i < Piece::kColumns; ++i) {
        ASSERT_EQ(dense[i], stored_bits(matrix, row, piece * Piece::kColumns + i)) << name(dtype);
        nonzeros += dense[i] != 0 ? 1 : 0;
      }
    }
  }
  EXPECT_EQ(packed.index->nonzeros, nonzeros);
}

TEST(TwoOfFourPacker, EveryWeightComesBack) {
  for (const DType dtype : {DType::e4m3, DType::e5m2, DType::s8}) expect_round_trip<std::uint8_t>(dtype);
  for (const DType dtype : {DType::f16, DType::bf16}) expect_round_trip<std::uint16_t>(dtype);
  expect_round_trip<std::uint32_t>(DType::f32);
}

TEST(TwoOfFourPacker, EveryGroupGetsRisingPlacesOrIsRefused) {
  for (unsigned nonzeros = 0; nonzeros < 16; ++nonzeros) {
    std::array<std::uint16_t, 16> dense{};
    for (int i = 0; i < 4; ++i) dense[i] = (nonzeros >> i & 1) != 0 ? i + 1 : 0x8000;
    layout::Piece<std::uint16_t> piece{};
    const int count = std::popcount(nonzeros);
    EXPECT_EQ(piece.compress(dense.data(), 0x7fff), count > 2 ? -1 : count);
    EXPECT_LT(piece.metadata & 3, piece.metadata >> 2 & 3);
    EXPECT_EQ(piece.metadata >> 4, layout::kEmptyMetadata & 0xfff);
  }
}

TEST(TwoOfFourPacker, TakesNineSixteenthsOfDense) {
  EXPECT_EQ(packer::packed_bytes(zeros(DType::f16, {1024, 1024})), 1024 * 1024 * 9 / 8);
}

TEST(TwoOfFourPacker, StartsWithTheKeptValuesAndNoPadding) {
  for (const auto& [rows, columns] : {std::pair{16, 16}, {48, 80}, {208, 144}}) {
    const Tensor ones = tensor_of(DType::f16, rows, columns, [](auto row, auto column) { return (row + column) % 2; });
    const gpu::PackedTiles packed = packer::pack_on_host(ones).value();
    const std::span kept(static_cast<const std::uint16_t*>(packed.memory.get()), rows * columns / 2);
    EXPECT_EQ(std::ranges::count(kept, 0x3c00), rows * columns / 2) << rows;
  }
}

TEST(TwoOfFourPacker, ItsMetadataCannotBeTakenForAnotherLibrarys) {
  for (const DType dtype : kStructuredTypes) {
    for (const auto& [rows, columns] : {std::pair{1, 1}, {67, 301}}) {
      const gpu::PackedTiles packed = packer::pack_on_host(random_bits(dtype, rows, columns)).value();
      const kernels::TiledMatrix w = packed.matrix();
      const std::span metadata(reinterpret_cast<const std::uint32_t*>(w.tiles + w.kept.bytes),
                               (packed.index->bytes() - w.kept.bytes) / 4);
      EXPECT_THAT(metadata, ::testing::Each(::testing::Truly(layout::is_stored_metadata))) << name(dtype);
    }
  }
  for (unsigned indices = 0; indices < 16; ++indices) {
    for (int shift = 0; shift < 32; shift += 4) {
      const std::uint32_t word = (layout::inverted(layout::kEmptyMetadata) & ~(15U << shift)) | indices << shift;
      EXPECT_EQ(layout::is_stored_metadata(word), (indices & 3) > indices >> 2) << std::hex << word;
    }
  }
}

using GpuTwoOfFourPacker = GpuTest;

TEST_F(GpuTwoOfFourPacker, GivesTheHostsBytesForAnyStridesAndExpandsThem) {
  for (const DType dtype : kStructuredTypes) {
    for (const auto& [rows, columns] : {std::pair{5, 0}, {131, 517}, {256, 256}}) {
      const Tensor host = random_bits(dtype, rows, columns);
      const gpu::PackedTiles expected = packer::pack_on_host(host).value();
      const Tensor by_rows = copy_to(host, cuda());
      const Tensor by_columns = copy_to(convert(host.transposed(), dtype), cuda());
      for (const TensorView& source : {TensorView(by_rows), TensorView(by_columns.transposed())}) {
        const gpu::PackedTiles packed = packer::pack_on_gpu(source, gpu::allocate, nullptr).value();
        EXPECT_EQ(packed.index->nonzeros, expected.index->nonzeros);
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

TEST_F(GpuTwoOfFourPacker, FindsOneViolatingGroupAsTheHostDoes) {
  for (const DType dtype : kStructuredTypes) {
    const Tensor matrix = tensor_of(dtype, 200, 303, [](auto row, auto column) { return row == 199 && column >= 300; });
    EXPECT_FALSE(packer::pack_on_host(matrix));
    EXPECT_FALSE(packer::pack_on_gpu(copy_to(matrix, cuda()), gpu::allocate, nullptr));
  }
}

}  // namespace
}  // namespace sievemm::testing
