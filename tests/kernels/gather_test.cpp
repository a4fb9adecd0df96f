// The exact test for the gather kernel.
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "api/products.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/layouts/gather/launcher.hpp"
#include "cuda/layouts/gather/weight.hpp"
#include "support/exact.hpp"
#include "support/gather_masks.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Weight gathered(const Tensor& w) { return Weight(w, {.device = cuda(), .layout = Layout::gather}); }

bool same_bytes(const Tensor& first, const Tensor& second) {
  const Tensor a = copy_to(first, cpu());
  const Tensor b = copy_to(second, cpu());
  return a.size() == 0 || std::memcmp(a.data, b.data, byte_size(a.dtype, a.size())) == 0;
}

class GatherKernel : public GpuTest, public ::testing::WithParamInterface<DType> {
 protected:
  static void expect_exact(ExactCase test) {
    test.dtype = GetParam();
    const ExactTest exact(test, cuda());
    const Plan plan(gathered(exact.placed_w()), {.tokens = test.n});
    EXPECT_TRUE(exact.is_passed_by([&](const TensorView& x, const MutableTensorView& y, const RunOptions& options) {
      plan.run(x, y, options);
    })) << plan.kernel();
  }

  static void expect_exact_with_each_launch(std::int64_t k, std::uint32_t max_parts) {
    const ExactTest exact({.m = 301, .k = k, .n = 11, .w = random_integers(0.02, 1), .dtype = GetParam()}, cuda());
    const gpu::GatherRows rows(exact.w());
    const plan::GatherProblem problem{rows.rows(), rows.columns(), rows.nonzeros(), gpu::gpu_of(cuda())};
    if (!problem.gpu.target.has_clusters()) max_parts = 1;
    // The second copy's one band is too tall for two blocks to share an SM.
    const std::vector cuts{plan::gather_cuts(problem, 2, max_parts), plan::gather_cuts(problem, 1, max_parts)};
    const gpu::GatherWeight weight(rows, GetParam(), cuda(), {}, cuts);
    for (const plan::GatherLaunch& launch : plan::gather_launches(problem, weight.cuts(), 11)) {
      const gpu::GatherLauncher launcher(weight, launch, true);
      EXPECT_TRUE(exact.is_passed_by([&](const TensorView& x, const MutableTensorView& y, const RunOptions& options) {
        launcher.run(as_product(x, y, options), {}, nullptr);
      })) << launcher.name();
    }
  }
};

TEST_P(GatherKernel, IsExactOnEveryMask) {
  for (const GatherMask& mask : gather_masks()) {
    for (const int n : {1, 16}) expect_exact({.m = mask.m, .k = mask.k, .n = n, .w = mask.fill});
  }
}

TEST_P(GatherKernel, IsExactAtAnyTokenCount) {
  for (const int n : {7, 8, 9, 17, 50}) {
    expect_exact({.m = 301, .k = 4096, .n = n, .w = uneven_rows(), .y_dtype = GetParam()});
  }
}

TEST_P(GatherKernel, IsExactOnOneShape) { expect_exact_with_each_launch(4200, 2); }

TEST_P(GatherKernel, IsExactWithEachBlockAndClusterOnEachCopy) {
  expect_exact_with_each_launch(17'000, kernels::gather::kMaxParts);
  // Fewer chunks than a cluster has blocks.
  expect_exact_with_each_launch(70, kernels::gather::kMaxParts);
}

TEST_P(GatherKernel, HoldsASecondCopyForManyTokens) {
  const ExactTest exact({.m = 4096, .k = 4096, .n = 130, .w = random_integers(0.01, 1), .dtype = GetParam()}, cuda());
  const auto packed = [&](const std::vector<std::int64_t>& tokens) {
    return Weight(exact.w(), {.device = cuda(), .layout = Layout::gather, .tokens = tokens});
  };
  const Weight both = packed({1, 130}).clone();
  EXPECT_EQ(both.bytes(), packed({1}).bytes() + packed({130}).bytes());
  EXPECT_TRUE(same_bytes(both.unpack(), exact.w()));
  EXPECT_TRUE(
      exact.is_passed_by([&](const auto& x, const auto& y, const auto& options) { matmul(both, x, y, options); }));
}

TEST_P(GatherKernel, IsExactWithAnyStrides) {
  for (const Placement place : {Placement{64, 4}, Placement{3, 0}, Placement{64, 1}, Placement{1, 2, true}}) {
    for (const int n : {5, 19}) {
      expect_exact({.m = 70, .k = 2200, .n = n, .y_dtype = GetParam(), .x = place, .y = place, .w_placement = place});
    }
  }
}

TEST_P(GatherKernel, IsExactWithTheWholeEpilogue) {
  for (const DType y_dtype : output_types(GetParam())) {
    for (const auto& [k, n] : {std::pair{0, 3}, {500, 21}, {2500, 6}, {2500, 35}}) {
      ExactCase test{.m = 1203, .k = k, .n = n, .w = uneven_rows(), .y_dtype = y_dtype, .bias = y_dtype};
      test.epilogue = ExactEpilogue::whole(y_dtype);
      expect_exact(test);
    }
  }
}

TEST_P(GatherKernel, KeepsANanToItsTokenOrItsRow) {
  constexpr int kM = 300;
  constexpr std::int64_t kK = 3000;
  constexpr int kN = 12;
  const Tensor w = convert(tensor_of(DType::s32, kM, kK, uneven_rows()), DType::f32);
  const Tensor x = convert(tensor_of(DType::s32, kN, kK, random_integers(1, 2)), DType::f32);
  w.as<float>()[3 * kK + 70] = NAN;
  std::fill_n(x.as<float>() + 9 * kK, kK, INFINITY);
  const Tensor y = empty(DType::f32, {kN, kM}, cuda());
  matmul(gathered(convert(w, GetParam())), copy_to(convert(x, GetParam()), cuda()), y);
  const Tensor result = copy_to(y, cpu());
  for (int i = 0; i < kN * kM; ++i) {
    if (i / kM == 9) continue;
    ASSERT_EQ(std::isfinite(result.as<float>()[i]), i % kM != 3) << i;
  }
}

TEST_P(GatherKernel, UnpacksItsCloneToItsSource) {
  for (const GatherMask& mask : gather_masks()) {
    const Tensor w = tensor_of(GetParam(), mask.m, mask.k, mask.fill);
    EXPECT_TRUE(same_bytes(gathered(w).clone().unpack(), w)) << mask.m << "x" << mask.k;
  }
}

TEST_P(GatherKernel, WaitsForTheLaunchThatWritesX) {
  constexpr int kSize = 2560;
  const Weight shift = gathered(
      tensor_of(GetParam(), kSize, kSize, [](auto row, auto column) { return column == (row + kSize / 40) % kSize; }));
  const Tensor start = tensor_of(GetParam(), 16, kSize, random_integers(1, 2));
  Tensor x = copy_to(start, cuda());
  Tensor y = empty(GetParam(), {16, kSize}, cuda());
  for (int layer = 0; layer < 40; ++layer, std::swap(x, y)) matmul(shift, x, y);
  EXPECT_TRUE(same_bytes(x, start));
}

TEST_P(GatherKernel, RefusesANamedShape) {
  const Weight weight = gathered(tensor_of(GetParam(), 4, 4, random_integers(1, 1)));
  EXPECT_THROW(Plan(weight, {.split_k = 2}), InputError);
}

INSTANTIATE_TEST_SUITE_P(Types, GatherKernel, ::testing::Values(DType::f16, DType::bf16),
                         [](const auto& test) { return std::string(name(test.param)); });

using GatherCompiles = CompilerTest;

TEST_F(GatherCompiles, WithoutASpill) {
  for (const auto& [dtype, arch] : {std::pair{DType::f16, "sm_90a"}, {DType::bf16, "sm_80"}}) {
    for (const gpu::KernelSource& source : gpu::gather_sources(dtype)) {
      const std::string log = gpu::compile(source, arch).log;
      EXPECT_THAT(log, Not(HasSubstr("warning"))) << source.kernel;
      EXPECT_THAT(log, HasSubstr(" 0 bytes stack frame, 0 bytes spill stores")) << source.kernel;
    }
  }
}

}  // namespace
}  // namespace sievemm::testing
