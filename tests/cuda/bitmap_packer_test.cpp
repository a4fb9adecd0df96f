#include "cuda/layouts/bitmap/packer.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <set>

#include "cuda/layouts/bitmap/runs.hpp"
#include "cuda/passes/dense_pass.hpp"
#include "cuda/random_bits.hpp"
#include "cuda/runtime/allocation.hpp"
#include "support/exact.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

namespace bitmap = kernels::bitmap;
using Packer = gpu::BitmapPacker<Layout::bitmap>;

/// PTX's prmt.
std::uint32_t permute(std::uint32_t low, std::uint32_t high, std::uint32_t selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  std::uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t nibble = selector >> 4 * i & 15;
    const std::uint32_t byte = bytes >> 8 * (nibble % 8) & 0xff;
    result |= (nibble < 8 ? byte : byte / 128 * 0xff) << 8 * i;
  }
  return result;
}

struct Read {
  std::uint32_t position;
  std::uint32_t cell;
};

/// What a thread of the kernel does with a tile, by the same tables and selectors.
std::vector<Read> read_run(bitmap::Format format, const std::uint8_t* tile, std::uint32_t bytes, int thread) {
  const std::uint64_t start = load_bits(tile + format.starts_offset(), 16, thread);
  const std::uint8_t* codes = tile + std::ptrdiff_t{thread} * format.code_bytes();
  std::uint32_t position = start & ~3U;
  std::uint32_t phase = start & 3;
  const auto word_after = [&](std::uint32_t steps) -> std::uint32_t {
    position = (position + steps * bitmap::kStepBytes) % format.wrap_bytes(bytes);
    return load_bits(tile + format.words_offset() + position, 32, 0);
  };
  std::vector<Read> reads;
  for (int cell = 0; cell < bitmap::kCells; ++cell) {
    const std::uint32_t word = word_after(0);
    std::uint32_t bits = 0;
    if (format.element_bytes == 1) {
      const std::uint32_t selector = bitmap::spreading_selector(load_bits(codes, 16, cell / 4) >> cell % 4);
      const std::uint32_t next = word_after((phase + bitmap::nonzeros_in(selector)) / 4);
      bits = permute(permute(word, next, 0x3210 + 0x1111 * phase), 0, selector);
      phase = (phase + bitmap::nonzeros_in(selector)) % 4;
    } else if (format.element_bytes == 2) {
      const std::uint32_t code = load_bits(codes, 2, cell);
      const bitmap::Decoding decoding = bitmap::decoding(phase | code << 1);
      phase = code >> 1;
      bits = permute(word << 16, word_after(decoding.takes_word),
                     decoding.seed * bitmap::kSeedFactor + bitmap::kSeedAddend);
    } else if (load_bits(codes, 1, cell) != 0) {
      bits = word;
      word_after(1);
    }
    reads.push_back({position, bits});
  }
  return reads;
}

bitmap::Format format_of(DType dtype) { return {bit_width(dtype) / 8}; }

std::vector<Read> read_run(const gpu::PackedTiles& packed, std::int64_t tile, int thread) {
  const std::vector<std::uint64_t>& offsets = packed.index->offsets;
  return read_run(format_of(packed.index->dtype), static_cast<const std::uint8_t*>(packed.memory.get()) + offsets[tile],
                  offsets[tile + 1] - offsets[tile], thread);
}

constexpr std::array kTypes{DType::f16, DType::e4m3, DType::s8, DType::f32};

void expect_tile_comes_back(const Tensor& matrix, const gpu::PackedTiles& packed, int tile) {
  const bitmap::Format format = format_of(matrix.dtype);
  const int width = bit_width(matrix.dtype);
  const auto stored = [&](int tile_row, int tile_column) -> std::uint32_t {
    const int row = tile / 2 * bitmap::kTileRows + tile_row;
    const int column = tile % 2 * format.columns() + tile_column;
    if (row >= matrix.shape[0] || column >= matrix.shape[1]) return 0;
    const std::uint64_t bits = load_bits(matrix.data, width, row * matrix.shape[1] + column);
    return is_zero(matrix.dtype, bits) ? 0 : bits;
  };
  const std::vector<std::uint64_t>& offsets = packed.index->offsets;
  for (int thread = 0; thread < kernels::kWarpgroupThreads; ++thread) {
    gpu::with_nonzero_bits(matrix.dtype, [&]<class Word>(Word) {
      bitmap::Runs<Word>::read(
          reinterpret_cast<const Word*>(static_cast<const char*>(packed.memory.get()) + offsets[tile]),
          offsets[tile + 1] - offsets[tile], thread,
          [&](int row, int column, Word weight) { ASSERT_EQ(weight, stored(row, column)); });
    });
    const std::vector<Read> reads = read_run(packed, tile, thread);
    for (int cell = 0; cell < bitmap::kCells; ++cell) {
      std::uint32_t bits = 0;
      for (int i = 0; i < format.cell_columns(); ++i) {
        bits |= stored(bitmap::row_of(thread, cell), format.left_column_of(thread, cell) + i) << width * i;
      }
      ASSERT_EQ(reads[cell].cell, bits) << name(matrix.dtype) << ", thread " << thread << ", cell " << cell;
    }
  }
}

TEST(BitmapPacker, EveryWeightComesBackAtEveryDensity) {
  for (const DType dtype : kTypes) {
    for (const int percent : {0, 1, 30, 50, 99, 100}) {
      const Tensor matrix = unstructured_bits(dtype, 67, format_of(dtype).columns() + 45, percent);
      const gpu::PackedTiles packed = Packer::pack_on_host(matrix);
      ASSERT_EQ(packed.index->offsets.size(), 6U);  // four tiles, the empty one, and their end
      for (int tile = 0; tile < 5; ++tile) expect_tile_comes_back(matrix, packed, tile);
    }
  }
}

TEST(BitmapPacker, AWarpsLoadTakesUnderTwoPassesOverTheBanks) {
  for (const auto& [dtype, percent] :
       {std::pair{DType::f16, 30}, {DType::f16, 50}, {DType::e4m3, 50}, {DType::f32, 50}}) {
    const gpu::PackedTiles packed = Packer::pack_on_host(unstructured_bits(dtype, 64, 512, percent));
    std::vector<std::map<std::uint32_t, std::set<std::uint32_t>>> words_in_bank(bitmap::kCells);
    for (int lane = 0; lane < kernels::kWarpThreads; ++lane) {
      const std::vector<Read> reads = read_run(packed, 0, lane);
      for (int i = 0; i < bitmap::kCells; ++i) words_in_bank[i][reads[i].position / 4 % 32].insert(reads[i].position);
    }
    std::size_t passes = 0;
    for (const auto& load : words_in_bank) {
      passes += std::ranges::max_element(load, {}, [](const auto& bank) { return bank.second.size(); })->second.size();
    }
    EXPECT_LT(passes, 2U * bitmap::kCells) << "runs at random places would take 3.5 a load";
  }
}

TEST(BitmapPacker, SeventyPercentSparseTakesUnder38PercentOfDense) {
  const gpu::PackedTiles packed = Packer::pack_on_host(unstructured_bits(DType::f16, 512, 2048, 30));
  EXPECT_LT(packed.index->bytes(), 0.38 * 512 * 2048 * 2);
}

template <Layout kLayout>
void expect_hosts_bytes(const Tensor& host) {
  using Own = gpu::BitmapPacker<kLayout>;
  const Tensor device = copy_to(host, cuda());
  for (const bool transposed : {false, true}) {
    const gpu::PackedTiles expected = Own::pack_on_host(transposed ? host.transposed() : MutableTensorView(host));
    const gpu::PackedTiles packed =
        Own::pack_on_gpu(transposed ? device.transposed() : MutableTensorView(device), gpu::allocate, nullptr);
    ASSERT_EQ(packed.index->offsets, expected.index->offsets);
    const Tensor bytes = copy_to({packed.memory.get(), DType::u8, {packed.index->bytes()}, cuda()}, cpu());
    EXPECT_EQ(std::memcmp(bytes.data, expected.memory.get(), bytes.size()), 0) << to_string(host.shape);
  }
}

using GpuBitmapPacker = GpuTest;

TEST_F(GpuBitmapPacker, GivesTheHostsBytesForAnyStrides) {
  using enum DType;
  for (const auto& [dtype, rows, columns, percent] : {std::tuple{f16, 0, 5, 0},
                                                      {f16, 5, 0, 0},
                                                      {f16, 131, 517, 10},
                                                      {f16, 131, 517, 40},
                                                      {f16, 256, 256, 100},
                                                      {e4m3, 131, 517, 40},
                                                      {s8, 512, 512, 100},
                                                      {f32, 131, 517, 40}}) {
    const Tensor host = unstructured_bits(dtype, rows, columns, percent);
    expect_hosts_bytes<Layout::bitmap>(host);
    if (dtype == f16) expect_hosts_bytes<Layout::hybrid>(host);
  }
}

}  // namespace
}  // namespace sievemm::testing
