// The verdict must not depend on how or where the operands are stored.
#include <numeric>

#include "cuda/jit/compiler.hpp"
#include "support/gpu.hpp"
#include "verify/fixture.hpp"
#include "verify/launch.hpp"

namespace sievemm::verify_testing {
namespace {

using testing::is_refused_with;

SIEVEMM_ON_EACH_DEVICE(VerifyOperands);

/// A square matrix with ones on its diagonal.
Matrix identity_as_csr(std::int64_t size) {
  std::vector<double> places(size);
  std::iota(places.begin(), places.end(), 0);
  return {size, size,
          CsrForm{tensor_of(DType::s64, {size}, places), tensor_of(DType::u32, {size}, places),
                  tensor_of(DType::f16, {size}, std::vector<double>(size, 1))}};
}

TEST_P(VerifyOperands, EveryStoredFormIsTheSameMatrix) {
  const Tensor offsets = tensor_of(DType::s64, {3}, {0, 2, 2});
  const Tensor values = tensor_of(DType::f16, {3}, {5, -7, 2});
  const Tensor x = tensor_of(DType::f16, {3}, {1, 10, 100});
  for (const Matrix& w : {Matrix(tensor_of(DType::f16, {3, 3}, {5, 0, -7, 0, 0, 0, 0, 2, 0})),
                          Matrix(3, 3, BitmaskForm{tensor_of(DType::u8, {3, 1}, {5, 0, 2}), offsets, values}),
                          Matrix(3, 3, CsrForm{offsets, tensor_of(DType::u32, {3}, {0, 2, 1}), values})}) {
    EXPECT_TRUE(judged(w, x, tensor_of(DType::f16, {3}, {-695, 0, 20})).ok());
    EXPECT_EQ(judged(w, x, tensor_of(DType::f16, {3}, {-695, 1, 20})).wrong_elements, 1);
  }
}

TEST_P(VerifyOperands, AMatrixOfSeveralPanelsGetsItsBiasRowByRow) {
  constexpr std::int64_t kSize = 6000;  // 72 MB when dense
  const Tensor x = integers(DType::f16, {kSize}, 1);
  const Tensor bias = integers(DType::f32, {kSize}, 2);
  const Tensor y = zeros(DType::f16, {kSize});
  for (std::int64_t i = 0; i < kSize; ++i) set(y, i, get(x, i) + get(bias, i));
  const Verification result = verify(identity_as_csr(kSize), x, y, {.bias = bias}, {.device = device()});
  EXPECT_TRUE(result.ok() && result.exact) << result.explanation;
  EXPECT_FALSE(judged(identity_as_csr(kSize), x, y).ok());
}

TEST_P(VerifyOperands, AFractionInEitherOperandRulesOutTheExactTest) {
  for (int holder = 0; holder < 2; ++holder) {
    const std::vector operands{integers(DType::f16, {70, 40}, 1), integers(DType::f16, {70, 40}, 2)};
    set(operands[holder], operands[holder].size() - 1, 0.5);
    const Reference reference(operands[0], operands[1], {}, {.device = device()});
    EXPECT_FALSE(reference.judge(zeros(DType::f32, {70, 70})).exact) << holder;
  }
}

TEST_P(VerifyOperands, FollowsAnyStridesOnTheDevice) {
  const Tensor w = integers(DType::bf16, {19, 35}, 1);
  const Tensor x = integers(DType::bf16, {2, 3, 35}, 2);
  const Tensor y = product(w, x, DType::f32);
  set(y, (1 * 3 + 0) * 19 + 7, 1000);
  const auto turned = [](const Tensor& tensor) {
    return copy_to(convert(tensor.transposed(), tensor.dtype), device());
  };
  const Verification result = judged(turned(w).transposed(), turned(x).transposed(), turned(y).transposed());
  EXPECT_EQ(result.wrong_elements, 1);
  EXPECT_EQ(worst_index(result), (Shape{1, 0, 7}));
}

TEST_P(VerifyOperands, SizesMayBeZero) {
  const Verification no_tokens =
      judged(zeros(DType::f16, {4, 8}), zeros(DType::f16, {0, 8}), zeros(DType::f16, {0, 4}));
  EXPECT_TRUE(no_tokens.ok());
  EXPECT_FALSE(no_tokens.worst.has_value());
  EXPECT_TRUE(judged(zeros(DType::f16, {0, 8}), zeros(DType::f16, {2, 8}), zeros(DType::f16, {2, 0})).ok());
  const Tensor bias = tensor_of(DType::f16, {2}, {3, 4});
  EXPECT_TRUE(
      verify(zeros(DType::f16, {2, 0}), zeros(DType::f16, {0}), bias, {.bias = bias}, {.device = device()}).ok());
}

TEST(Verify, NeverExpandsAHugeSparseMatrix) {
  const Tensor x = integers(DType::f16, {1'000'000}, 1);
  const Reference reference(identity_as_csr(1'000'000), x);
  EXPECT_EQ(reference.device(), cpu());
  EXPECT_TRUE(reference.judge(x).ok());
}

TEST(Verify, RefusesOperandsThatDoNotMatch) {
  const Tensor w = zeros(DType::f16, {4, 8});
  const Tensor x = zeros(DType::f16, {2, 8});
  const Tensor y = zeros(DType::f16, {2, 4});
  EXPECT_THAT([&] { verify(w, x.transposed(), y); }, is_refused_with("4x8", "8x2"));
  EXPECT_THAT([&] { verify(w, x, y.transposed()); }, is_refused_with("Y is 4x2", "2x4"));
  EXPECT_THAT([&] { verify(w, x, y, {.bias = zeros(DType::f16, {2})}); }, is_refused_with("bias is 2", "4 rows"));
  EXPECT_THAT([&] { Reference(w, x).judge(zeros(DType::f64, {2, 4})); }, is_refused_with("Y is f64", "bf16"));
  EXPECT_THAT([&] { verify(w, zeros(DType::u8, {2, 8}), y); }, is_refused_with("X is u8", "s8"));
  EXPECT_THAT([&] { verify(zeros(DType::s32, {4, 8}), x, y); }, is_refused_with("W is s32"));
}

TEST(Verify, RefusesTermsThatDoNotMatch) {
  const Tensor w = zeros(DType::f16, {4, 8});
  const Tensor x = zeros(DType::f16, {2, 8});
  const Tensor y = zeros(DType::f16, {2, 4});
  const Tensor three = zeros(DType::f32, {3});
  const auto verifying = [&](const RunOptions& run) { return [&, run] { verify(w, x, y, run); }; };
  EXPECT_THAT(verifying({.alpha = three}), is_refused_with("alpha is 3", "one value"));
  EXPECT_THAT(verifying({.out_scale = three}), is_refused_with("out_scale is 3", "one value"));
  EXPECT_THAT(verifying({.w_scale = three}), is_refused_with("w_scale is 3", "4 rows"));
  EXPECT_THAT(verifying({.x_scale = three}), is_refused_with("x_scale is 3", "tokens are 2"));
  EXPECT_THAT(verifying({.beta = 1}), is_refused_with("no C"));
  EXPECT_THAT(verifying({.c = x}), is_refused_with("without beta"));
  EXPECT_THAT(verifying({.beta = 1, .c = x}), is_refused_with("C is 2x8", "2x4"));
  EXPECT_THAT(verifying({.clamp = Clamp{1, -1}}), is_refused_with("from 1 to -1"));
}

TEST(Verify, RefusesABatchThatDoesNotMatch) {
  const Tensor x = zeros(DType::f16, {2, 3, 8});
  const Tensor y = zeros(DType::f16, {2, 3, 4});
  const Matrix w = zeros(DType::f16, {4, 8});
  const auto verifying = [&](const std::vector<Matrix>& batch) { return [&, batch] { verify(batch, x, y); }; };
  EXPECT_THAT(verifying({}), is_refused_with("no matrices"));
  EXPECT_THAT(verifying({w, w, w}), is_refused_with("batch of 3", "2x3x8"));
  EXPECT_THAT(verifying({w, zeros(DType::bf16, {4, 8})}), is_refused_with("matrix 1", "4x8 bf16"));
}

using VerifyKernels = testing::CompilerTest;

TEST_F(VerifyKernels, CompileWithoutSpills) {
  const std::string log = gpu::compile({verifier::kKernelHeader, verifier::kSumKernel}, "sm_90a").log;
  EXPECT_THAT(log, ::testing::AllOf(::testing::HasSubstr("sum_products"), ::testing::HasSubstr("judge_outputs")));
  EXPECT_THAT(log, ::testing::Not(::testing::ContainsRegex("[1-9][0-9]* bytes spill|warning")));
}

}  // namespace
}  // namespace sievemm::verify_testing
