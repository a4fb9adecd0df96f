#include "cpu/gather/weight.hpp"

#include <gmock/gmock.h>

#include "cpu/gather/multiply.hpp"
#include "sievemm/forms.hpp"
#include "sievemm/statistics.hpp"
#include "support/exact.hpp"

namespace sievemm::testing {
namespace {

void expect_exact_gather(const ExactCase& test) {
  const ExactTest exact(test, cpu());
  const Weight weight(exact.placed_w(), {.layout = Layout::gather});
  EXPECT_TRUE(
      exact.is_passed_by([&](const auto& x, const auto& y, const auto& options) { matmul(weight, x, y, options); }));
}

std::string_view bytes_of(const TensorView& tensor) {
  return {tensor.as<char>(), static_cast<std::size_t>(byte_size(tensor.dtype, tensor.size()))};
}

/// Empty rows, sparse ones and a few full ones.
Fill uneven() {
  return [sparse = random_integers(0.03, 1), full = random_integers(1, 2)](std::int64_t row, std::int64_t column) {
    if (row % 3 == 0) return 0;
    return row % 50 == 1 ? full(row, column) : sparse(row, column);
  };
}

TEST(CpuGather, IsExactInEveryTypeWithTheWholeEpilogue) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::e4m3, DType::e5m2, DType::s8}) {
    for (const DType y_dtype : output_types(dtype)) {
      for (const int tokens : {1, 7, 43}) {
        ExactCase test{.m = 70, .k = 264, .n = tokens, .w = uneven(), .dtype = dtype, .y_dtype = y_dtype};
        expect_exact_gather(test);
        test.bias = DType::bf16;
        test.epilogue = ExactEpilogue::whole(y_dtype);
        test.x.column_major = test.y.column_major = true;
        expect_exact_gather(test);
      }
    }
  }
}

TEST(CpuGather, IsExactAtEveryTokenCountAndEdge) {
  for (int tokens = 0; tokens <= 66; ++tokens) expect_exact_gather({.m = 33, .k = 131, .n = tokens, .w = uneven()});
  for (const int m : {0, 1, 32}) {
    for (const int k : {0, 1, 128}) expect_exact_gather({.m = m, .k = k, .n = 3});
  }
}

TEST(CpuGather, KeepsS8SumsExactPastTheReachOfF32) {
  const Fill large = [](std::int64_t row, std::int64_t column) { return column < 1500 * row ? 127 : 0; };
  const Fill x = [](std::int64_t token, std::int64_t) { return 127 - static_cast<int>(token); };
  expect_exact_gather(
      {.m = 5, .k = 5001, .n = 3, .w = large, .dtype = DType::s8, .y_dtype = DType::s32, .x_values = x});
}

TEST(CpuGather, GivesTheBitmapsBitsOnAnyNumberOfThreads) {
  const auto sevenths = [](const Tensor& tensor) {
    for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.as<float>()[i] /= 7;
    return tensor;
  };
  const Tensor w = sevenths(tensor_of(DType::f32, 2001, 700, uneven()));
  for (const int tokens : {1, 37}) {
    const Tensor x = sevenths(tensor_of(DType::f32, tokens, 700, random_integers(1, 3)));
    const auto product = [&](Layout layout, int threads) {
      Tensor y = zeros(DType::f32, {tokens, 2001});
      Plan(Weight(w, {.layout = layout}), {.tokens = tokens, .threads = threads}).run(x, y);
      return y;
    };
    const Tensor expected = product(Layout::bitmap, 1);
    for (const int threads : {1, 2, 7}) EXPECT_TRUE(bytes_of(product(Layout::gather, threads)) == bytes_of(expected));
  }
}

TEST(CpuGather, SharesBandsByTheirBytes) {
  const Fill top_heavy = [](std::int64_t row, std::int64_t) { return row < 256 ? 1 : 0; };
  const cpu_backend::Bands w = cpu_backend::pack_bands(tensor_of(DType::f16, 1024, 500, top_heavy));
  ASSERT_EQ(w.band_rows, 64);
  const cpu_backend::Range first = band_share(w, 0, 2);
  const cpu_backend::Range second = band_share(w, 1, 2);
  EXPECT_THAT((std::array{first.first, first.end, second.first, second.end}), ::testing::ElementsAre(0, 3, 3, 16));
}

TEST(CpuGather, TakesAboutTheEstimatedBytes) {
  for (const int rows : {1024, 8192}) {
    for (const double density : {0.0, 0.01, 0.1, 0.3}) {
      const cpu_backend::Bands w =
          cpu_backend::pack_bands(tensor_of(DType::f16, rows, 1024, random_integers(density, 1)));
      EXPECT_NEAR(cpu_backend::band_bytes(DType::f16, rows, 1024, w.nonzeros), w.bytes(), 0.03 * w.bytes()) << density;
    }
  }
}

TEST(CpuGather, ReachesEveryColumnOfAVeryWideMatrix) {
  constexpr std::int64_t kColumns = 200'001;
  const Fill edges = [](std::int64_t row, std::int64_t column) {
    return (column + row) % 32'768 == 0 || column == kColumns - 1 ? 3 : 0;
  };
  for (const int tokens : {1, 2}) expect_exact_gather({.m = 3, .k = kColumns, .n = tokens, .w = edges});
}

TEST(CpuGather, PacksEveryStoredFormAndUnpacksIt) {
  const Tensor dense = tensor_of(DType::bf16, 60, 90, uneven());
  for (const FormKind form : {FormKind::dense, FormKind::bitmask, FormKind::csr}) {
    const Weight weight = Weight(to_form(dense, form), {.layout = Layout::gather}).clone();
    EXPECT_TRUE(bytes_of(weight.unpack()) == bytes_of(dense));
    EXPECT_EQ(weight.nonzeros(), statistics(dense).nonzeros);
  }
}

TEST(CpuGather, IsWhatAutoTakesForVerySparseWeights) {
  const auto layout_at = [](double density, const std::vector<std::int64_t>& tokens = {}) {
    return Weight(tensor_of(DType::f16, 256, 256, random_integers(density, 1)), {.tokens = tokens}).layout();
  };
  EXPECT_EQ(layout_at(0), Layout::gather);
  EXPECT_EQ(layout_at(0.15), Layout::gather);
  EXPECT_EQ(layout_at(0.3), Layout::bitmap);
  EXPECT_EQ(layout_at(0.3, {16, 64}), Layout::gather);
  EXPECT_EQ(layout_at(0.3, {1, 16}), Layout::bitmap);
  EXPECT_EQ(layout_at(0.5, {16, 64}), Layout::bitmap);

  const Tensor stored = zeros(DType::s8, {1024, 4096});
  EXPECT_EQ(Weight(stored.transposed()).layout(), Layout::gather);
  for (std::int64_t i = 0; i < stored.size(); ++i) stored.as<std::int8_t>()[i] = i % 4096 >= 3300 ? 1 : 0;
  EXPECT_EQ(Weight(stored.transposed()).layout(), Layout::bitmap) << "only its last rows are full";
}

}  // namespace
}  // namespace sievemm::testing
