#include "support/quantized.hpp"

#include <gmock/gmock.h>

#include "sievemm/sievemm.hpp"
#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace sievemm::testing {
namespace {

void expect_broken_rule(const QuantizedCase& test, const std::function<void(QuantizedForm&)>& change,
                        const char* rule) {
  QuantizedForm form = random_form(test, 4, 64);
  change(form);
  EXPECT_THAT([&] { Matrix(4, 64, form); }, is_refused_with(rule));
}

TEST(QuantizedForm, RefusesPartsThatDoNotFit) {
  const QuantizedCase mxfp4{WeightFormat::mxfp4, Group::of(32), DType::e8m0};
  expect_broken_rule({}, [](auto& form) { form.values = zeros(DType::u8, {4, 64}); }, "must be u8 4x32");
  expect_broken_rule({}, [](auto& form) { form.scales = zeros(DType::f16, {2, 4}); }, "must be f16 4x2");
  expect_broken_rule({}, [](auto& form) { form.scales = zeros(DType::s8, {4, 2}); }, "The scales are s8");
  expect_broken_rule({}, [](auto& form) { form.scales = filled(DType::f16, {4, 2}, 0x7c00); }, "must be finite");
  expect_broken_rule({}, [](auto& form) { form.zero_points = zeros(DType::s8, {4, 1}); }, "The zero points");
  expect_broken_rule({}, [](auto& form) { form.group_index = filled(DType::s32, {1, 64}, 2); }, "from 0 to 1");
  expect_broken_rule({}, [](auto& form) { form.group = Group::of(-1); }, "its sides");
  expect_broken_rule({}, [](auto& form) { form.dtype = DType::s8; }, "f16, bf16 or f32");
  expect_broken_rule({}, [](auto& form) { form.batch = 3; }, "no stack of 3");
  expect_broken_rule(mxfp4, [](auto& form) { form.scales = filled(DType::e8m0, {4, 2}, 255); }, "must be finite");
  expect_broken_rule(mxfp4, [](auto& form) { form.scales = zeros(DType::f32, {4, 2}); }, "must be e8m0");
  expect_broken_rule(mxfp4, [](auto& form) { form.group = Group::of(16); }, "always 32");
  expect_broken_rule(mxfp4, [](auto& form) { form.zero_points = zeros(DType::s8, {4, 2}); }, "no zero points");
}

TEST(QuantizedForm, IsNeverTakenForItsCodes) {
  for (const WeightFormat format : {WeightFormat::int4, WeightFormat::int8}) {
    const Matrix w = random_quantized({format}, 4, 64);
    std::array<float, 64> row{};
    const std::vector<std::function<void()>> calls = {
        [&] { w.read_row(0, 0, 64, row.data()); },
        [&] { to_dense(w); },
        [&] { to_form(w, FormKind::bitmask); },
        [&] { to_form(w, FormKind::csr); },
        [&] { transposed(w); },
        [&] { prune(w, {.sparsity = 0.5}); },
        [&] { prune(w, Pattern::two_of_four); },
        [&] { prune_into(w, zeros(DType::f32, {4, 64}), Pattern::two_of_four); },
        [&] { quantize(w); },
        [&] { Weight(w, {.device = cuda(0)}); },
        [&] { Weight(w, {.layout = Layout::gather}); }};
    for (const auto& call : calls) EXPECT_THAT(call, is_refused_with("uantised")) << &call - calls.data();
  }
}

TEST(QuantizedForm, HasAZeroWhereItsRealValueIsZero) {
  for (const QuantizedCase& test : quantized_cases()) {
    const Matrix w = random_quantized(test, 9, 77);
    EXPECT_EQ(statistics(w).nonzeros, statistics(dequantize(w)).nonzeros);
    EXPECT_EQ(check(w).violations, check(dequantize(w)).violations);
  }
}

TEST(QuantizedForm, HasNoNonzeroUnderAScaleOfZero) {
  QuantizedForm form = random_form({.zero_points = true, .shuffled = true}, 3, 64);
  form.scales = tensor_of_bits(DType::f16, {3, 2}, [](std::int64_t i) { return i == 3 ? 0x8000 : 0x3c00; });
  const Matrix w(3, 64, form);
  EXPECT_EQ(statistics(w).nonzeros, statistics(dequantize(w)).nonzeros);
}

std::vector<double> real_part(const Matrix& w, std::int64_t top, std::int64_t rows, std::int64_t left,
                              std::int64_t columns) {
  const Tensor real = dequantize(w);
  return doubles_of({real.as<float>() + top * w.columns() + left, DType::f32, {rows, columns}, real.strides});
}

TEST(QuantizedForm, IsCutAnywhereAndJoinedWithoutAChange) {
  for (const QuantizedCase& test : quantized_cases()) {
    SCOPED_TRACE(label_of(test));
    const Matrix w = random_quantized(test, 300, 301);
    for (const std::int64_t cut : {0, 7, 96, 128, 300}) {
      const std::vector parts = {rows_of(w, cut, 300), rows_of(w, 0, cut), w};
      EXPECT_EQ(doubles_of(dequantize(parts[0])), real_part(w, cut, 300 - cut, 0, 301));
      const Matrix whole = joined_rows(parts);
      EXPECT_EQ(real_part(whole, 0, 300 - cut, 0, 301), real_part(w, cut, 300 - cut, 0, 301));
      EXPECT_EQ(real_part(whole, 300 - cut, cut, 0, 301), real_part(w, 0, cut, 0, 301));
      EXPECT_EQ(real_part(whole, 300, 300, 0, 301), doubles_of(dequantize(w)));
      if (description_of(test.format).scale_dtype && cut % test.group.columns != 0) {
        EXPECT_THAT([&] { columns_of(w, cut, 300); }, is_refused_with("splits a group"));
      } else {
        EXPECT_EQ(doubles_of(dequantize(columns_of(w, cut, 300))), real_part(w, 0, 300, cut, 300 - cut));
      }
    }
    EXPECT_THAT([&] { rows_of(w, 1, 301); }, is_refused_with("do not lie within"));
  }
}

TEST(QuantizedForm, InterleavesItsHalvesWithoutAChange) {
  for (const QuantizedCase& test : quantized_cases()) {
    SCOPED_TRACE(label_of(test));
    const Matrix w = random_quantized(test, 300, 301);
    const Matrix mixed = interleaved_halves(w);
    EXPECT_EQ(doubles_of(dequantize(rows_of(mixed, 0, 1))), real_part(w, 0, 1, 0, 301));
    for (const std::int64_t pair : {1, 127, 128, 149}) {
      EXPECT_EQ(real_part(mixed, 2 * pair, 1, 0, 301), real_part(w, pair, 1, 0, 301));
      EXPECT_EQ(real_part(mixed, 2 * pair + 1, 1, 0, 301), real_part(w, 150 + pair, 1, 0, 301));
    }
    EXPECT_THAT([&] { interleaved_halves(rows_of(w, 0, 3)); }, is_refused_with("even number"));
  }
}

TEST(QuantizedForm, MovesTheHalvesOfEachMatrixOfAStack) {
  for (const QuantizedCase& test : quantized_cases()) {
    SCOPED_TRACE(label_of(test));
    const std::int64_t second = round_up(150, std::max<std::int64_t>(test.group.rows, 1));
    const Matrix both = random_quantized(test, second + 150, 301);
    const std::vector experts{rows_of(both, 0, 150), rows_of(both, second, second + 150)};
    const Matrix stack = stacked(experts);
    const Matrix mixed = interleaved_halves(stack);
    for (const int i : {0, 1}) {
      EXPECT_EQ(doubles_of(dequantize(unstacked(mixed)[i])), doubles_of(dequantize(interleaved_halves(experts[i]))));
    }
    EXPECT_EQ(doubles_of(dequantize(separated_halves(mixed))), doubles_of(dequantize(stack)));
    const Matrix odd = random_quantized(test, 3, 301);
    EXPECT_THAT([&] { interleaved_halves(stacked(std::vector{odd, odd})); }, is_refused_with("3 rows has no halves"));
  }
}

TEST(QuantizedForm, JoinsRowsOnlyWithTheSameGroupsOfColumns) {
  const std::vector alike = {random_quantized({}, 3, 64), random_quantized({.zero_points = true}, 2, 64)};
  EXPECT_EQ(real_part(joined_rows(alike), 0, 3, 0, 64), doubles_of(dequantize(alike[0])));
  EXPECT_EQ(real_part(joined_rows(alike), 3, 2, 0, 64), doubles_of(dequantize(alike[1])));
  for (const QuantizedCase& other : {QuantizedCase{.permuted = true}, {.group = Group::of(64)}, {WeightFormat::int8}}) {
    const std::vector unlike = {alike[0], random_quantized(other, 3, 64)};
    EXPECT_FALSE(can_join_rows(unlike[0], unlike[1]));
    EXPECT_THAT([&] { joined_rows(unlike); }, is_refused_with("Matrix 1 differs"));
  }
}

TEST(QuantizedForm, ComesBackFromAFileAloneOrInAStack) {
  const ScratchFolder folder("quantized");
  std::filesystem::create_directories(folder.path);
  for (const QuantizedCase& test : quantized_cases()) {
    const Matrix w = random_quantized(test, 9, 77);
    const std::string path = folder.path / "w.safetensors";
    FileWriter writer(path);
    writer.add_packed("one", w);
    writer.add_packed("stack", stacked(std::vector{w, w, w}));
    writer.commit();
    const FileReader reader(path);
    EXPECT_EQ(doubles_of(dequantize(reader.read_matrix("one"))), doubles_of(dequantize(w)));
    EXPECT_EQ(shape_of(reader.read("stack")), (Shape{3, 9, 77}));
    EXPECT_EQ(doubles_of(dequantize(unstacked(reader.read_matrix("stack")).at(2))), doubles_of(dequantize(w)));
  }
}

TEST(QuantizedForm, ExplainsAResultThatIgnoredItsIndexOfGroups) {
  QuantizedForm form = random_form({.shuffled = true}, 40, 256);
  const Matrix w(40, 256, form);
  form.group_index.reset();
  const Tensor x = tensor_of(DType::f32, 4, 256, random_integers(1, 2));
  const Tensor y = zeros(DType::f32, {4, 40});
  matmul(Weight(Matrix(40, 256, form)), x, y);
  const Diagnosis found = Examiner(w, x).examine(y).diagnosis.value();
  EXPECT_EQ(found.cause, Cause::wrong_group);
  EXPECT_THAT(found.explanation, ::testing::HasSubstr("g_idx"));
}

}  // namespace
}  // namespace sievemm::testing
