#include <gmock/gmock.h>

#include "api/on_device.hpp"
#include "support/quantized.hpp"

namespace sievemm::testing {
namespace {

using ::testing::Each;

Tensor all_equal(DType dtype, const Shape& shape, double value) {
  return filled(dtype, shape, encode(dtype, value).value());
}
Tensor all_bytes(const Shape& shape, std::uint64_t bits, DType dtype = DType::u8) { return filled(dtype, shape, bits); }

/// Each token picks one column, so Y shows every weight by itself.
void expect_each_weight(Device device, const Matrix& w, Layout layout, const std::string& label) {
  const Fill identity = [](std::int64_t token, std::int64_t column) { return token == column ? 1 : 0; };
  const Tensor x = copy_to(tensor_of(w.dtype(), w.columns(), w.columns(), identity), device);
  const Tensor product = empty(DType::f32, {w.columns(), w.rows()}, device);
  matmul(Weight(w, {.device = device, .layout = layout}), x, product);
  const std::vector<double> y = doubles_of(copy_to(product, cpu()));
  const std::vector<double> real = doubles_of(dequantize(w, DType::f64));
  const double roundings = w.dtype() == DType::f16 ? 0x1.01p-10 : 0x1.01p-7;
  for (std::size_t i = 0; i < real.size(); ++i) {
    const double found = y[i % w.columns() * w.rows() + i / w.columns()];
    ASSERT_NEAR(found, real[i], roundings * std::abs(real[i])) << label << " " << name(w.dtype()) << " at " << i;
  }
}

using QuantizedFormat = ::testing::TestWithParam<std::tuple<Device, QuantizedCase>>;

TEST_P(QuantizedFormat, ConvertsEveryCode) {
  const auto [device, test] = GetParam();
  if (const std::string why = why_unusable(device); !why.empty()) GTEST_SKIP() << why;
  QuantizedForm form = random_form(test, 66, 264);
  const auto any_code = [&](std::int64_t i) {
    return test.format == WeightFormat::e4m3 && i % 128 == 127 ? 0 : i % 256;
  };
  form.values = tensor_of_bits(form.values.dtype, form.values.shape, any_code);
  if (bit_width(test.scales) > 8) {
    form.scales = tensor_of_bits(test.scales, form.scales.shape,
                                 [&](std::int64_t i) { return encode(test.scales, (i % 7 - 3) / 301.0).value(); });
  }
  if (test.scales == DType::e4m3) {
    form.scales =
        tensor_of_bits(test.scales, form.scales.shape, [](std::int64_t i) { return i % 128 == 127 ? 0 : i % 256; });
  }
  if (test.zero_points)
    form.zero_points =
        tensor_of_bits(DType::s8, form.scales.shape, [](std::int64_t i) { return (i * 37 % 248 - 128) & 0xff; });
  for (const DType dtype : {DType::f16, DType::bf16}) {
    form.dtype = dtype;
    expect_each_weight(device, {66, 264, form},
                       layouts_of(test.format).size() > 2 && dtype == DType::f16 ? Layout::bitmap : Layout::dense,
                       label_of(test));
  }
}

INSTANTIATE_TEST_SUITE_P(On, QuantizedFormat,
                         ::testing::Combine(OnDevice::both(), ::testing::ValuesIn(quantized_cases())),
                         [](const auto& test) {
                           return label_of(std::get<1>(test.param)) +
                                  (std::get<0>(test.param).is_cuda() ? "_gpu" : "_cpu");
                         });

class QuantizedProduct : public OnDevice {
 protected:
  /// With 8 rows, and one token whose elements are all `input`.
  std::vector<float> row_sums(std::int64_t k, const QuantizedForm& form, double input = 1) const {
    const Weight weight(Matrix(8, k, form), {.device = device});
    return product(weight, copy_to(all_equal(form.dtype, {1, k}, input), device), {}, form.dtype);
  }
};

TEST_P(QuantizedProduct, LosesNoWeightWhateverItsScale) {
  for (const WeightFormat format : {WeightFormat::int4, WeightFormat::e4m3}) {
    for (const Group group : {Group::of(32), Group::row()}) {
      for (const auto [low, span] : {std::array{-110, 8}, {100, 8}, {-12, 8}, {-12, 12}, {-30, 24}, {-110, 220}}) {
        QuantizedForm form = random_form({format, group, DType::f32}, 6, 96);
        form.scales = tensor_of_bits(DType::f32, form.scales.shape, [&](std::int64_t i) {
          return encode(DType::f32, std::ldexp(1.1, low + static_cast<int>(i % 3) * span / 2)).value();
        });
        for (const DType dtype : {DType::f16, DType::bf16}) {
          form.dtype = dtype;
          expect_each_weight(device, {6, 96, form}, Layout::dense,
                             fmt::format("{} {} from 2^{}", name(format), name(group), low));
        }
      }
    }
  }
}

/// The first matrix's scales leave a GPU room to convert and scale in one instruction, and the second's do not.
TEST_P(QuantizedProduct, ABatchMayMixNarrowAndWideRangesOfScales) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const std::array<double, 2> large{2, 1024};
    std::vector<Matrix> batch;
    std::vector<float> expected;
    for (const double scale : large) {
      const auto bits = [&](std::int64_t i) { return encode(DType::f32, i % 2 == 0 ? scale : 0.125).value(); };
      batch.emplace_back(8, 64,
                         QuantizedForm{WeightFormat::int4, Group::of(32), dtype, all_bytes({8, 32}, 0x5d),
                                       tensor_of_bits(DType::f32, {8, 2}, bits)});
      expected.insert(expected.end(), 8, static_cast<float>(32 * scale + 4));
    }
    EXPECT_EQ(
        product(Weight(batch, {.device = device}), copy_to(all_equal(dtype, {2, 1, 64}, 1), device), {}, DType::f32),
        expected);
  }
}

TEST_P(QuantizedProduct, IsExactWithScalesThatSpanMoreThanXsType) {
  for (const Layout layout : layouts_of(WeightFormat::int8)) {
    // The last group's weights are tiny, and meet only zeros of X.
    const Matrix whole =
        whole_quantized({WeightFormat::int8, Group::of(64), DType::f32, true}, 131, 651, DType::f16, codes_for(layout));
    QuantizedForm form = std::get<QuantizedForm>(whole.form());
    const Tensor scales = copy_to(form.scales, cpu());
    for (std::int64_t row = 0; row < 131; ++row) scales.as<float>()[row * 11 + 10] = 1.1e-20F;
    form.scales = scales;
    const auto x_values = [](std::int64_t token, std::int64_t column) {
      return column < 640 ? random_integers(1, 2)(token, column) : 0;
    };
    const ExactTest exact({.m = 131,
                           .k = 651,
                           .n = 11,
                           .w = fill_of(whole),
                           .bias = DType::f16,
                           .epilogue = ExactEpilogue::whole(DType::f32),
                           .x = {.offset = 1},
                           .x_values = x_values},
                          device);
    const Weight weight(Matrix(131, 651, form), {.device = device, .layout = layout});
    EXPECT_TRUE(
        exact.is_passed_by([&](const auto& x, const auto& y, const auto& options) { matmul(weight, x, y, options); }));
    EXPECT_EQ(Plan(weight, {}).kernel() == "int8 in f64", device.is_cuda());
  }
}

TEST_P(QuantizedProduct, AppliesEachGroupsScale) {
  const Tensor scales = tensor_of(DType::f16, 8, 3, [](std::int64_t, std::int64_t group) { return 1 << group; });
  EXPECT_THAT(row_sums(384, {WeightFormat::int4, Group::of(128), DType::f16, all_bytes({8, 192}, 0x99), scales}),
              Each(896));
  EXPECT_THAT(row_sums(32, {WeightFormat::mxfp4, Group::of(32), DType::bf16, all_bytes({8, 16}, 0x22),
                            all_bytes({8, 1}, 125, DType::e8m0)}),
              Each(8));
}

TEST_P(QuantizedProduct, HasNoSumInF16BeforeTheMatrixsScale) {
  QuantizedForm form{WeightFormat::nvfp4, Group::of(16), DType::f16, all_bytes({8, 128}, 0x77),
                     all_equal(DType::e4m3, {8, 16}, 448)};
  form.matrix_scales = all_equal(DType::f32, {1}, 1.0 / 2688);
  EXPECT_THAT(row_sums(256, form), Each(256));
  form.matrix_scales = all_equal(DType::f32, {1}, 2688);
  form.divides = true;
  EXPECT_THAT(row_sums(256, form), Each(256));
}

TEST_P(QuantizedProduct, KeepsWeightsThatF32CannotHold) {
  QuantizedForm form{WeightFormat::mxfp4, Group::of(32), DType::bf16, all_bytes({8, 16}, 0x77),
                     all_bytes({8, 1}, 254, DType::e8m0)};
  EXPECT_THAT(row_sums(32, form, 0x1p-126), Each(32 * 6 * 2));
  form.scales = all_bytes({8, 1}, 0, DType::e8m0);
  EXPECT_THAT(row_sums(32, form, 0x1p127), Each(32 * 6));
  form.matrix_scales = all_equal(DType::f32, {1}, 0x1p-60);
  EXPECT_THAT(row_sums(32, form, 0x1p127), Each(32 * 6 * 0x1p-60F));
}

TEST_P(QuantizedProduct, HasNoSumThatOverflowsBeforeARowsScale) {
  const QuantizedForm form{WeightFormat::int8, Group::row(), DType::bf16, all_bytes({8, 64}, 64, DType::s8),
                           all_equal(DType::f32, {8, 1}, 0x1p-120)};
  EXPECT_THAT(row_sums(64, form, 0x1p120), Each(64 * 64));
}

TEST_P(QuantizedProduct, TakesWhatTheConvertersDoNot) {
  const Tensor ones = all_equal(DType::f16, {8, 1}, 1);
  EXPECT_THAT(
      row_sums(16, {WeightFormat::e4m3, Group::row(), DType::bf16, all_bytes({8, 16}, 0x7f, DType::e4m3), ones}),
      Each(::testing::IsNan()));
  EXPECT_THAT(row_sums(16, {WeightFormat::int4, Group::row(), DType::bf16, all_bytes({8, 8}, 0x99), ones,
                            all_bytes({8, 1}, 127, DType::s8)}),
              Each(16 * -126));
}

TEST_P(QuantizedProduct, OfRealWeightsIsVerifiedAndTheSameEveryRun) {
  const Matrix pruned = prune(tensor_of(DType::f16, 200, 1300, random_integers(1, 1, 1000)), Pattern::two_of_four);
  const Tensor x = filled(20, 1300, random_integers(1, 2, 3));
  for (const WeightFormat format :
       {WeightFormat::int4, WeightFormat::int8, WeightFormat::e4m3, WeightFormat::mxfp4, WeightFormat::nvfp4}) {
    const Matrix w = quantize(pruned, {format});
    const Weight weight(w, {.device = device});
    EXPECT_EQ(weight.layout(), device.is_cuda() ? Layout::two_of_four : Layout::dense);
    const Tensor y = empty(DType::f32, {20, 200}, device);
    matmul(weight, x, y);
    EXPECT_TRUE(verify(w, x, y).ok()) << name(format);
    EXPECT_EQ(product(weight.clone(), x), values_of(y));
    EXPECT_EQ(values_of(weight.unpack()), values_of(dequantize(w, DType::f16)));
    EXPECT_EQ(weight.nonzeros(), statistics(w).nonzeros);
  }
}

TEST_P(QuantizedProduct, RefusesALayoutThatItsWeightsLack) {
  const Matrix w = with_dtype(random_quantized({}, 8, 64), DType::f16);
  const auto in = [&](Layout layout) {
    return [&w, layout, this] { Weight(w, {.device = device, .layout = layout}); };
  };
  EXPECT_THAT(in(Layout::bitmap), is_refused_with("4-bit weights have no bitmap layout"));
  EXPECT_THAT(in(Layout::split), is_refused_with("no split layout"));
  EXPECT_THAT(in(Layout::two_of_four), is_refused_with("Prune it to 2:4"));
}

INSTANTIATE_TEST_SUITE_P(On, QuantizedProduct, OnDevice::both(), OnDevice::label);

TEST(QuantizedEstimate, TakesTheFastestLayoutThatFits) {
  const auto layout_for = [](const QuantizedCase& test, const Fill& codes) {
    const Matrix w = whole_quantized(test, 2048, 2048, DType::f16, codes);
    const LayoutEstimate estimate = estimate_layout(w, {.tokens = {16}});
    EXPECT_EQ(estimate.dense_bytes, 2048 * 2048 * 2);
    EXPECT_LT(estimate.bytes, estimate.dense_bytes * 0.52);
    return estimate.layouts.at(0);
  };
  const QuantizedCase int4{WeightFormat::int4, Group::of(128)};
  EXPECT_EQ(layout_for(int4, two_of_four()), Layout::two_of_four);
  EXPECT_EQ(layout_for(int4, random_integers(0.3, 1)), Layout::dense);
  EXPECT_EQ(layout_for({WeightFormat::int8, Group::row()}, random_integers(1, 1)), Layout::dense);
}

}  // namespace
}  // namespace sievemm::testing
