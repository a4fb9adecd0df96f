#include <gmock/gmock.h>

#include "cuda/layouts/quantized/packer.hpp"
#include "cuda/layouts/quantized/unpacker.hpp"
#include "cuda/runtime/allocation.hpp"
#include "io/contents.hpp"
#include "io/formats/quantized.hpp"
#include "sievemm/sievemm.hpp"
#include "support/gpu.hpp"
#include "support/quantized.hpp"

namespace sievemm::testing {
namespace {

using gpu::quantized_layout::unpack_codes;
using kernels::Scales;

gpu::PackedTiles packed_codes(const Matrix& w, Layout layout, Device device = cpu()) {
  return gpu::quantized_layout::pack_codes(w, layout, device, gpu::allocate, nullptr).value();
}

std::string bytes_of_tiles(const gpu::PackedTiles& packed) {
  const Tensor host = copy_to({packed.memory.get(), DType::u8, {packed.index->bytes()}, packed.device}, cpu());
  return {host.as<char>(), host.as<char>() + host.size()};
}

void expect_same_parts(const Matrix& one, const Matrix& other) {
  const io::QuantizedPieces given = io::pieces_of(one);
  const io::QuantizedPieces back = io::pieces_of(other);
  ASSERT_EQ(back.description, given.description);
  for (const auto& [suffix, part] : given.tensors) {
    EXPECT_TRUE(io::bytes_of(back.tensors.at(suffix)) == io::bytes_of(part)) << given.description << suffix;
  }
}

TEST(QuantizedPacker, GivesBackEveryBitAndCountsTheNonzeros) {
  for (const QuantizedCase& test : quantized_cases()) {
    for (const auto [m, k] : {std::array{131, 651}, {1, 1}, {5, 0}}) {
      const Matrix any_codes = with_dtype(random_quantized(test, m, k), DType::f16);
      expect_same_parts(any_codes, unpack_codes(packed_codes(any_codes, Layout::dense)));
      for (const Layout layout : layouts_of(test.format)) {
        const Matrix w = whole_quantized(test, m, k, DType::bf16, codes_for(layout));
        const gpu::PackedTiles packed = packed_codes(w, layout);
        expect_same_parts(w, unpack_codes(packed));
        EXPECT_EQ(packed.index->nonzeros, statistics(w).nonzeros) << label_of(test);
      }
    }
  }
}

// From the diagram in tile.hpp and the PTX manual's fragments, not from the packer.
TEST(QuantizedPacker, PutsEachCodeWhereItsThreadMultipliesIt) {
  const Matrix w = with_dtype(random_quantized({WeightFormat::int4, Group::of(64)}, 64, 128), DType::f16);
  const std::string tile = bytes_of_tiles(packed_codes(w, Layout::dense));
  ASSERT_EQ(tile.size(), 4096 + 2 * 64 * 2);
  const QuantizedParts parts(w);
  for (int row = 0; row < 64; ++row) {
    for (int column = 0; column < 128; ++column) {
      const int thread = row / 2 * 4 + column % 8 / 2;
      const int fragment = column / 16;
      const int nibble = column % 2 * 4 + column % 16 / 8 * 2 + row % 2;
      EXPECT_EQ(load_bits(&tile[fragment / 4 * 2048 + thread * 16 + fragment % 4 * 4], 4, nibble),
                parts.code_bits(row, column));
      EXPECT_EQ(decode(DType::f16, load_bits(&tile[4096], 16, column / 64 * 64 + row)), parts.scale(row, column / 64));
    }
  }
}

TEST(QuantizedPacker, RefusesWhatIsNotTwoOfFourUnlessItsScaleIsZero) {
  QuantizedForm form{WeightFormat::int4, Group::row(), DType::f16, filled(DType::u8, {2, 4}, 0x99),
                     zeros(DType::f16, {2, 1})};
  EXPECT_EQ(packed_codes({2, 8, form}, Layout::two_of_four).index->nonzeros, 0);
  form.scales = filled(DType::f16, {2, 1}, 0x3c00);
  EXPECT_FALSE(gpu::quantized_layout::pack_codes({2, 8, form}, Layout::two_of_four, cpu(), {}, nullptr));
}

TEST(QuantizedPacker, SortsColumnsByGroupOnlyWhereThatKeepsTheLayout) {
  const QuantizedCase gptq{WeightFormat::int4, Group::of(128), DType::f16, false, false, true};
  const Matrix w = whole_quantized(gptq, 8, 1000, DType::f16, two_of_four());
  const gpu::CodeIndex dense = packed_codes(w, Layout::dense).index->codes;
  EXPECT_TRUE(dense.how.scales == Scales::in_tile && dense.table.order != 0);
  const gpu::CodeIndex sparse = packed_codes(w, Layout::two_of_four).index->codes;
  EXPECT_TRUE(sparse.how.scales == Scales::by_column && sparse.table.order == 0);

  QuantizedForm in_order = std::get<QuantizedForm>(w.form());
  in_order.group_index = tensor_of_bits(DType::s32, {1, 1000}, [](std::int64_t column) { return column / 128; });
  const gpu::CodeIndex plain = packed_codes({8, 1000, in_order}, Layout::two_of_four).index->codes;
  EXPECT_TRUE(plain.how.scales == Scales::in_tile && plain.table.order == 0);
}

TEST(QuantizedPacker, LeavesTheTensorCoresOnlyForWeightsThatXsTypeCannotHold) {
  const auto scales_for = [](DType x, float small, float large, std::uint64_t small_codes = 0x99) {
    const std::array scales{small, large};
    const auto code = [&](std::int64_t i) -> std::uint64_t { return i < 16 ? small_codes : 0x99; };
    const QuantizedForm form{WeightFormat::int4, Group::of(32), x, tensor_of_bits(DType::u8, {1, 32}, code),
                             copy_to({scales.data(), DType::f32, {1, 2}}, cpu())};
    return packed_codes({1, 64, form}, Layout::dense).index->codes.how.scales;
  };
  EXPECT_EQ(scales_for(DType::f16, 1.1e-30F, 1e-24F), Scales::in_tile);
  EXPECT_EQ(scales_for(DType::f16, 1.1e24F, 1e30F), Scales::in_tile);
  EXPECT_EQ(scales_for(DType::f16, 1.1e-9F, 1), Scales::in_f64);
  EXPECT_EQ(scales_for(DType::f16, 1.1e-9F, 1, 0x88), Scales::in_tile);
  EXPECT_EQ(scales_for(DType::f16, 0, 1), Scales::in_tile);
  EXPECT_EQ(scales_for(DType::bf16, 1.1e-30F, 1e30F), Scales::in_tile);
  EXPECT_EQ(scales_for(DType::bf16, 1.1e-42F, 3e38F), Scales::in_f64);
}

TEST(QuantizedPacker, FusesTheScalesWhereNoneOverflowsOrLosesABit) {
  const auto table_for = [](DType x, float small, float large) {
    const std::array scales{small, large};
    const QuantizedForm form{WeightFormat::int4, Group::of(32), x, filled(DType::u8, {1, 32}, 0x99),
                             copy_to({scales.data(), DType::f32, {1, 2}}, cpu())};
    return packed_codes({1, 64, form}, Layout::dense).index->codes.table;
  };
  for (const auto& [x, small, large] :
       {std::tuple{DType::f16, 0.0011F, 0.2F}, {DType::f16, 0x1p-24F, 0.03F}, {DType::bf16, 1.1e-30F, 5.0F}}) {
    const kernels::ScaleTable table = table_for(x, small, large);
    EXPECT_TRUE(table.fuses) << large;
    EXPECT_LT(table.unit * large, 0x1p-5);
    EXPECT_EQ(table.unit * table.factor, 1);
  }
  EXPECT_FALSE(table_for(DType::f16, 0.00011F, 0.2F).fuses);
  EXPECT_FALSE(table_for(DType::bf16, 1, 1e6).fuses);
}

TEST(QuantizedPacker, TakesAtMostThreePercentMoreThanCodesMetadataAndScales) {
  constexpr std::int64_t kRows = 640;
  constexpr std::int64_t kColumns = 4096;
  for (const QuantizedCase& test : quantized_cases()) {
    if (test.shuffled || test.permuted || test.group.columns % 16 != 0) continue;
    for (const Layout layout : layouts_of(test.format)) {
      const Matrix w = whole_quantized(test, kRows, kColumns, DType::f16, codes_for(layout));
      const QuantizedForm& form = QuantizedParts(w).form();
      const std::int64_t kept =
          layout == Layout::bitmap ? statistics(w).nonzeros : form.values.size() / (layout == Layout::dense ? 1 : 2);
      const std::int64_t metadata = layout == Layout::dense ? 0 : kRows * kColumns / 8;
      const std::int64_t scales = form.scales.size() * (byte_size(test.scales, 1) + (test.zero_points ? 1 : 0));
      EXPECT_LE(packed_codes(w, layout).index->bytes(), (kept + metadata + scales) * 103 / 100) << label_of(test);
    }
  }
}

using GpuQuantizedPacker = GpuTest;

TEST_F(GpuQuantizedPacker, GivesTheBytesOfTheHosts) {
  for (const QuantizedCase& test : quantized_cases()) {
    for (const Layout layout : layouts_of(test.format)) {
      const Matrix w = whole_quantized(test, 131, 651, DType::f16, codes_for(layout));
      EXPECT_TRUE(bytes_of_tiles(packed_codes(w, layout, cuda())) == bytes_of_tiles(packed_codes(w, layout)))
          << label_of(test) << " " << name(layout);
    }
  }
}

}  // namespace
}  // namespace sievemm::testing
