#include <gmock/gmock.h>

#include <map>

#include "cuda/layouts/bitmap/packer.hpp"
#include "cuda/layouts/hybrid/codec.hpp"
#include "cuda/plan/layout_cost.hpp"
#include "cuda/random_bits.hpp"

namespace sievemm::testing {
namespace {

namespace hybrid = kernels::hybrid;
using HybridPacker = gpu::BitmapPacker<Layout::hybrid>;

/// A tile as the tensor cores see it, by PTX's description of their operands.
class HybridTile {
 public:
  HybridTile(const gpu::PackedTiles& packed, int tile)
      : tile_(static_cast<const std::uint8_t*>(packed.memory.get()) + packed.index->offsets[tile]),
        bytes_(packed.index->offsets[tile + 1] - packed.index->offsets[tile]) {
    for (int thread = 0; thread < 128; ++thread) {
      kernels::bitmap::Runs<std::uint16_t, 32>::read(
          reinterpret_cast<const std::uint16_t*>(tile_ + 32), load_bits(tile_, 32, thread / 32 * 2 + 1), thread,
          [&](int row, int kept, std::uint16_t weight) { add_kept(row, kept, weight); });
    }
    for (int warp = 0; warp < 4; ++warp) {
      const std::uint8_t* steps = tile_ + load_bits(tile_, 16, warp * 4L);
      for (std::size_t load = 0; load < load_bits(tile_, 16, warp * 4 + 1); ++load)
        add_strays(warp, steps + load / 2 * 40, static_cast<int>(load % 2));
    }
  }

  /// Each weight that meets a column of X, zeros too.
  std::multimap<std::pair<int, int>, std::uint64_t> products;

 private:
  void add_kept(int row, int kept, std::uint16_t weight) {
    const int group = kept / 2;
    const int word = group / 16 * 128 + row / 2 * 4 + group / 4 % 4;
    const std::uint64_t indices = load_bits(tile_ + bytes_ - 2048, 4, word * 8 + row % 2 * 4 + group % 4);
    EXPECT_LT(indices % 4, indices / 4);
    products.insert({{row, group * 4 + static_cast<int>(indices >> kept % 2 * 2 & 3)}, weight});
  }

  void add_strays(int warp, const std::uint8_t* step, int half) {
    for (int lane = 0; lane < 4; ++lane) {
      const int column = step[32 + 2 * lane + half] ^ 2 * lane;
      const int slot = 4 * half + lane;
      EXPECT_EQ(column / 2 % 4, lane) << "Two lanes would meet in a bank.";
      for (int row = 0; row < 16; ++row) {
        if (load_bits(step + 16, 1, row / 2 * 16 + 2 * slot + row % 2) != 0)
          products.insert({{16 * warp + row, column}, load_bits(step, 16, slot)});
      }
    }
  }

  const std::uint8_t* tile_;
  std::uint64_t bytes_;
};

void expect_hybrid_tile(const Tensor& matrix, const gpu::PackedTiles& packed, int tile) {
  const auto stored = [&](int row, int column) {
    return stored_bits(matrix, tile / 2 * 64 + row, tile % 2 * 256 + column);
  };
  const HybridTile seen(packed, tile);
  std::map<std::pair<int, int>, std::uint16_t> unpacked;
  const std::vector<std::uint64_t>& offsets = packed.index->offsets;
  for (int thread = 0; thread < 128; ++thread) {
    hybrid::Codec::read(static_cast<const std::uint8_t*>(packed.memory.get()) + offsets[tile],
                        offsets[tile + 1] - offsets[tile], thread,
                        [&](int row, int column, std::uint16_t weight) { unpacked[{row, column}] = weight; });
  }
  ASSERT_EQ(unpacked.size(), 64U * 256);
  for (const auto& [place, weight] : unpacked) {
    ASSERT_EQ(weight, stored(place.first, place.second));
    ASSERT_THAT(seen.products.count(place), ::testing::AnyOf(1U, weight != 0 ? 1U : 0U));
  }
  for (const auto& [place, weight] : seen.products) ASSERT_EQ(weight, stored(place.first, place.second));
}

TEST(HybridPacker, EachNonzeroIsMultipliedOnceAndNeverAsAZero) {
  for (const int percent : {0, 1, 10, 30, 70, 100}) {
    SCOPED_TRACE(percent);
    const Tensor matrix = unstructured_bits(DType::f16, 67, 301, percent);
    const gpu::PackedTiles packed = HybridPacker::pack_on_host(matrix);
    EXPECT_EQ(packed.index->nonzeros, gpu::BitmapPacker<Layout::bitmap>::pack_on_host(matrix).index->nonzeros);
    for (int tile = 0; tile < 5; ++tile) expect_hybrid_tile(matrix, packed, tile);
  }
}

TEST(HybridPacker, AFullTileIsTheLargest) {
  const gpu::PackedTiles packed = HybridPacker::pack_on_host(tensor_of(DType::f16, 64, 256, random_integers(1, 1)));
  EXPECT_EQ(packed.index->offsets[1], hybrid::kFullTileBytes);
}

TEST(HybridPacker, TheEstimateOfItsBytesIsWithinOnePercent) {
  for (const int percent : {2, 10, 20, 30}) {
    const gpu::PackedTiles packed = HybridPacker::pack_on_host(unstructured_bits(DType::f16, 512, 2048, percent));
    const auto bytes = static_cast<double>(packed.index->bytes());
    const plan::LayoutProblem problem{.rows = 512, .columns = 2048, .density = percent / 100.0};
    EXPECT_NEAR(plan::layout_bytes(problem, Layout::hybrid), bytes, 0.01 * bytes + 3000) << percent;
  }
}

}  // namespace
}  // namespace sievemm::testing
