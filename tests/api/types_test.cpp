// Every type of W, X and Y, in either order.
#include "cuda/plan/types.hpp"
#include "api/on_device.hpp"

namespace sievemm::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Types = OnDevice;

constexpr std::array kWidenedTypes = {DType::e2m1, DType::e2m3, DType::e3m2, DType::e4m3fnuz, DType::e5m2fnuz};

TEST_P(Types, EachIsExactInEachOutputTypeAndOrder) {
  for (const auto [dtype, precision] : kSparseTypes) {
    for (const DType y_dtype : output_types(dtype)) {
      for (int orders = 0; orders < 8; ++orders) {
        expect_exact({.m = 70,
                      .k = 264,
                      .n = 7,
                      .w = structured(precision),
                      .dtype = dtype,
                      .precision = precision,
                      .y_dtype = y_dtype,
                      .x = {.column_major = (orders & 1) != 0},
                      .y = {.offset = 64, .column_major = (orders & 2) != 0},
                      .w_placement = {.column_major = (orders & 4) != 0}},
                     Layout::two_of_four);
      }
    }
  }
}

TEST_P(Types, OneWeightTakesBothKindsOfFp8) {
  for (const DType dtype : {DType::e4m3, DType::e5m2}) {
    const Weight weight(filled(5, 64, groups_of({0, 2, 1, 0}), dtype));
    for (const DType x_dtype : {DType::e4m3, DType::e5m2, DType::e4m3}) {
      EXPECT_THAT(product(weight, filled(8, 64, groups_of({7, 3, 5, 7}), x_dtype)), Each(176)) << name(x_dtype);
    }
  }
}

TEST_P(Types, FastAccumulationIsExactOnSmallSums) {
  expect_exact(
      {.m = 70, .k = 4099, .n = 7, .w = two_of_four(), .dtype = DType::e4m3, .precision = Precision::fast_accumulation},
      Layout::automatic);
}

TEST_P(Types, S8SumsAreExactUpToTheLargestK) {
  constexpr std::int64_t kMax = 131'071;
  const Fill w = groups_of({-128, -128, -128, -128});
  const Fill x = [](auto token, auto column) { return column == 0 ? static_cast<int>(token) : -128; };
  for (const int n : {7, device.is_cuda() ? 8 : 13}) {
    expect_exact({.m = 3, .k = kMax, .n = n, .w = w, .dtype = DType::s8, .y_dtype = DType::s32, .x_values = x},
                 Layout::automatic);
    // Odd sums past 2^24, which f32 can't hold.
    for (const DType y_dtype : {DType::s32, DType::f32}) {
      expect_exact({.m = 35,
                    .k = 9001,
                    .n = n,
                    .w = two_of_four([](auto row, auto column) { return 127 - static_cast<int>((row + column) % 9); }),
                    .dtype = DType::s8,
                    .y_dtype = y_dtype,
                    .x_values = [](auto token, auto column) { return static_cast<int>(token * column % 7) - 128; }},
                   Layout::automatic);
    }
  }
  expect_exact({.m = 70,
                .k = 2051,
                .n = 7,
                .w = two_of_four(random_bytes(1)),
                .dtype = DType::s8,
                .y_dtype = DType::s32,
                .x_values = random_bytes(2)},
               Layout::automatic);
  EXPECT_THAT([&] { Weight(zeros(DType::s8, {1, kMax + 1}), {.device = device}); },
              is_refused_with("131072", "131071", "overflow"));
}

TEST_P(Types, NarrowOnesAreWidenedInEitherOrder) {
  for (const DType dtype : kWidenedTypes) {
    for (const bool column_major : {false, true}) {
      expect_exact({.m = 37,
                    .k = 131,
                    .n = 7,
                    .w = two_of_four(random_integers(0.9, 1, 4)),
                    .dtype = dtype,
                    .w_placement = {.column_major = column_major}},
                   Layout::two_of_four);
    }
  }
}

TEST_P(Types, EveryBitPatternComesBackButNegativeZero) {
  std::vector<DType> types = {DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::s8};
  types.insert(types.end(), kWidenedTypes.begin(), kWidenedTypes.end());
  for (const DType dtype : types) {
    const int width = bit_width(dtype);
    const Tensor w = zeros(dtype, {4, std::int64_t{1} << (width - 1)});
    for (std::int64_t bits = 0; bits < 1 << width; ++bits) store_bits(w.data, width, 2 * bits + bits / 2 % 2, bits);
    const Tensor dense = copy_to(Weight(copy_to(w, device), {.layout = Layout::two_of_four}).unpack(), cpu());
    ASSERT_EQ(dense.dtype, dtype);
    for (std::int64_t i = 0, count = w.size(); i < count; ++i) {
      const std::uint64_t bits = load_bits(w.data, width, i);
      ASSERT_EQ(load_bits(dense.data, width, i), is_zero(dtype, bits) ? 0 : bits) << name(dtype) << " " << i;
    }
  }
}

TEST_P(Types, OthersAreRefusedWithThoseThatFit) {
  const Weight fp8(ones(4, 2, DType::e4m3));
  const Weight bytes(ones(4, 2, DType::s8));
  EXPECT_THAT([&] { product(fp8, ones(8, 2)); }, is_refused_with("X is f16", "e4m3 or e5m2"));
  EXPECT_THAT([&] { Plan(bytes, {.x_dtype = DType::e4m3}); }, is_refused_with("X is e4m3", "must be s8"));
  EXPECT_THAT([&] { product(fp8, ones(8, 2, DType::e4m3), {}, DType::s8); },
              is_refused_with("Y is s8", "bf16, f16, f32, e4m3 or e5m2"));
  EXPECT_THAT([&] { product(bytes, ones(8, 2, DType::s8), {}, DType::e4m3); },
              is_refused_with("Y is e4m3", "s32, s8, f16, bf16 or f32"));
  EXPECT_THAT([&] { Plan(fp8, {.tokens = 8}).run(ones(8, 2, DType::e5m2), ones(8, 4)); },
              is_refused_with("X is e5m2", "plan is for e4m3", "x_dtype"));
  EXPECT_THAT([&] { product(Weight(ones(4, 2, DType::e2m1)), ones(8, 2, DType::e2m1)); },
              is_refused_with("X is e2m1", "e4m3 or e5m2"));
  EXPECT_THAT([&] { Weight(ones(4, 2), {.precision = Precision::tf32}); }, is_refused_with("tf32", "not of f16"));
  EXPECT_THAT([&] { Weight(ones(4, 2), {.precision = Precision::fast_accumulation}); },
              is_refused_with("Fast accumulation", "not for f16"));
}

INSTANTIATE_TEST_SUITE_P(On, Types, OnDevice::both(), OnDevice::label);

TEST(Support, TheFirstOutputTypeIsTheUsualOne) {
  EXPECT_THAT(output_types(DType::e5m2fnuz), ElementsAre(DType::bf16, DType::f32));
  EXPECT_EQ(output_types(DType::e2m1).front(), DType::bf16);
  EXPECT_EQ(output_types(DType::s8).front(), DType::s32);
  EXPECT_TRUE(output_types(DType::f64).empty());
}

TEST(Support, F32LosesBitsOnlyOnRequest) {
  for (const Layout layout : {Layout::dense, Layout::bitmap}) {
    EXPECT_TRUE(gpu::kernel_operands(layout, DType::f32, DType::f32, Precision::standard).full_f32);
    EXPECT_FALSE(gpu::kernel_operands(layout, DType::f32, DType::f32, Precision::tf32).full_f32);
  }
}

TEST(Support, AGpuTakesEveryTypeButNotInEveryLayout) {
  for (const auto [dtype, precision] : kSparseTypes) {
    for (const Layout layout : {Layout::automatic, Layout::dense, Layout::bitmap, Layout::two_of_four}) {
      EXPECT_EQ(why_unsupported(cuda(), dtype, layout, precision), "");
    }
    EXPECT_EQ(why_unsupported(cuda(), dtype, Layout::gather, precision).empty(), bit_width(dtype) == 16);
  }
  EXPECT_EQ(why_unsupported(cuda(), DType::f32, Layout::bitmap), "");
  EXPECT_THAT(why_unsupported(cuda(), DType::f32, Layout::two_of_four), HasSubstr("precision=tf32"));
  EXPECT_THAT(why_unsupported(cuda(), DType::s8, Layout::gather), AllOf(HasSubstr("not s8"), HasSubstr("layout auto")));
}

}  // namespace
}  // namespace sievemm::testing
