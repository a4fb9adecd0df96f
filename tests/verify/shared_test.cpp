// Errors that all elements share are found, and honest errors that happen to be alike are not taken for them.
#include "verify/shared.hpp"

#include <array>
#include <cmath>
#include <functional>

#include "sievemm/examine.hpp"
#include "verify/adder_model.hpp"

namespace sievemm::verify_testing {
namespace {

using enum DType;
using ::testing::HasSubstr;

SIEVEMM_ON_EACH_DEVICE(VerifyShared);

Tensor changed(const Tensor& source, DType dtype, const std::function<double(double, std::int64_t)>& change) {
  Tensor result = zeros(dtype, source.shape);
  for (std::int64_t i = 0, size = source.size(); i < size; ++i) set(result, i, change(get(source, i), i));
  return result;
}

TEST(Votes, AreDecisivePastOneChanceIn2To24AndFourToOne) {
  EXPECT_TRUE((verifier::Votes{24, 0}.are_decisive()));
  EXPECT_FALSE((verifier::Votes{23, 0}.are_decisive()));
  EXPECT_FALSE((verifier::Votes{40, 10}.are_decisive()));
  EXPECT_TRUE((verifier::Votes{400, 100}.are_decisive()));
  EXPECT_FALSE((verifier::Votes{1500, 500}.are_decisive()));
}

/// A Reference sees that something is shared, and with the operands the mistake is named.
void expect_found(const Tensor& w, const Tensor& x, const Tensor& y, Device device, Cause cause) {
  const VerifyOptions options{.device = device};
  const Verification first = Reference(w, x, {}, options).judge(y);
  EXPECT_EQ(first.verdict, Verdict::suspect);
  EXPECT_EQ(first.suspect_elements, 0);
  EXPECT_THAT(first.explanation, HasSubstr("share an error"));
  const Examiner examiner(w, x, {}, options);
  EXPECT_EQ(verify(w, x, y, {}, options).verdict, Verdict::wrong);
  EXPECT_EQ(examiner.judge(y).verdict, Verdict::wrong);
  EXPECT_EQ(examiner.diagnose(y).value().cause, cause);
}

TEST_P(VerifyShared, AFactorOnATensorCoresResult) {
  const Tensor w = reals(e4m3, {300, 1024}, 1);
  const Tensor x = reals(e4m3, {9, 1024}, 2);
  const Tensor y = changed(dense(kFp8)(w, x), bf16, [](double sum, auto) { return 1.006 * sum; });
  expect_found(w, x, y, device(), Cause::constant_scale);
}

TEST_P(VerifyShared, ATruncationOfATensorCoresResult) {
  const Tensor w = reals(f16, {128, 8192}, 1);
  const Tensor x = reals(f16, {8, 8192}, 2);
  const Tensor y = changed(dense(kHopper16)(w, x), f16, [](double sum, auto) {
    const double step = std::ldexp(1.0, std::max(std::ilogb(sum), -14) - 10);
    return std::trunc(sum / step) * step;
  });
  expect_found(w, x, y, device(), Cause::truncation);
}

TEST_P(VerifyShared, ARangeOfPositiveProductsThatATensorCoreSkipped) {
  constexpr std::int64_t kLong = 28672;
  const Tensor w = reals(f16, {32, kLong}, 1, 0);
  const Tensor x = reals(f16, {4, kLong}, 2, 0);
  const Tensor holed = changed(x, f16, [](double value, auto i) { return i % kLong / 32 == 100 ? 0 : value; });
  expect_found(w, x, dense(kHopper16)(w, holed), device(), Cause::missing_k);
}

TEST_P(VerifyShared, AYOfAnotherTypeIsJudgedAsF32) {
  const Tensor w = tensor_of(f32, {1, 1}, {0.4});
  const Tensor x = tensor_of(f32, {1, 1}, {1});
  for (const DType dtype : {s8, s32, s64, f64}) {
    const Tensor y = copy_to(zeros(dtype, {1, 1}), device());
    EXPECT_EQ(judged(w, x, y).verdict, Verdict::wrong);
    EXPECT_EQ(Examiner(w, x, {}, {.device = device()}).judge(y).verdict, Verdict::wrong);
    EXPECT_TRUE(verify(w, x, y, {}, {.device = device(), .out_dtype = s32}).ok());
  }
  EXPECT_TRUE(judged(w, x, tensor_of(f64, {1, 1}, {0.4})).ok());
}

/// An operand from a uniform draw in (0, 1), and from its line and column.
using Filler = std::function<double(double draw, std::int64_t line, std::int64_t column)>;

struct Data {
  const char* name;
  Filler w;
  Filler x;
};

std::vector<Data> data_with_alike_errors() {
  const Filler positive = [](double draw, auto, auto) { return draw; };
  const Filler either_sign = [](double draw, auto, auto) { return 2 * draw - 1; };
  const Filler constant = [](double, auto, auto) { return 0.1; };
  const Filler same_lines = [](double, auto, auto column) { return std::sin(static_cast<double>(column * column)); };
  const Filler skewed = [](double draw, auto, auto) { return -std::log(draw + 1e-3) - 1; };
  return {{"positive", positive, positive},
          {"constant", constant, constant},
          {"constant_w", constant, positive},
          {"constant_w_signed_x", constant, either_sign},
          {"constant_w_binary_x", constant, [](double draw, auto, auto) { return draw < 0.9 ? 1.0 : 0.0; }},
          {"nearly_constant", constant, [](double draw, auto, auto column) { return column < 4 ? draw : 0.7; }},
          {"identical_rows", same_lines, either_sign},
          {"identical_tokens", either_sign, same_lines},
          {"skewed", positive, skewed},
          {"rows_of_one_sign", [](double draw, auto line, auto) { return line % 2 == 0 ? draw : -draw; }, skewed},
          {"large_first", positive, [](double draw, auto, auto column) { return column < 32 ? draw * 64 : draw / 32; }},
          {"rank_one", [](double, auto line, auto column) { return std::cos(line + 0.5) * std::sin(column * 0.37); },
           [](double, auto line, auto column) { return std::cos(line + 0.3) * std::sin(column * 0.37 + 1); }}};
}

Tensor operand_of(DType dtype, std::int64_t lines, std::int64_t k, const Filler& filler, unsigned seed) {
  return changed(reals(f32, {lines, k}, seed, 0), dtype,
                 [&](double draw, auto i) { return filler(draw, i / k, i % k); });
}

struct Summer {
  const char* name;
  DType dtype;
  Precision precision;
  Multiply multiply;
};

using AlikeErrors = ::testing::TestWithParam<Summer>;

TEST_P(AlikeErrors, OfAnHonestAdderAreOk) {
  const Summer& summer = GetParam();
  const VerifyOptions options{.precision = summer.precision, .device = cpu(), .threads = 1};
  for (const Data& data : data_with_alike_errors()) {
    for (const auto& [m, n, k] : {std::array<std::int64_t, 3>{48, 24, 96}, {128, 1, 2048}, {16, 8, 16384}}) {
      const Tensor w = operand_of(summer.dtype, m, k, data.w, 1);
      const Tensor x = operand_of(summer.dtype, n, k, data.x, 2);
      const Tensor sums = summer.multiply(w, x);
      const Examiner examiner(w, x, {}, options);
      for (const DType out : {f32, f16, bf16}) {
        const Verification result = examiner.judge(convert(sums, out));
        // Skewed products can take single elements of a fast accumulation past their usual bound.
        const bool may_be_suspect = summer.precision == Precision::fast_accumulation && result.suspect_elements > 0;
        EXPECT_EQ(result.verdict, may_be_suspect ? Verdict::suspect : Verdict::ok)
            << data.name << ", k = " << k << ", to " << name(out) << ": " << result.explanation;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, AlikeErrors,
                         ::testing::Values(Summer{"f32", f32, Precision::standard,
                                                  [](const Tensor& w, const Tensor& x) { return product(w, x, f32); }},
                                           Summer{"hopper_f16", f16, Precision::standard, dense(kHopper16)},
                                           Summer{"ampere_f16", f16, Precision::standard, dense(kAmpere16)},
                                           Summer{"tf32", f32, Precision::tf32, dense(kHopperTf32)},
                                           Summer{"e4m3", e4m3, Precision::standard, dense(kFp8)},
                                           Summer{"e4m3_fast", e4m3, Precision::fast_accumulation, dense(kFastFp8)}),
                         [](const auto& instance) { return instance.param.name; });

}  // namespace
}  // namespace sievemm::verify_testing
