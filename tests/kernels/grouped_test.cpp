// The exact test for the kernels of a batch, with every way to share out work.
#include "api/products.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/launch/launcher.hpp"
#include "kernels/grouped_configs.hpp"
#include "support/exact_grouped.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

class GroupedKernel : public GpuTest, public ::testing::WithParamInterface<QuantizedConfig> {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && config.is_sm80() == gpu::target_of(cuda()).has_wgmma()) GTEST_SKIP() << "It is another GPU's.";
  }

  /// Three matrices in turn.
  std::vector<Matrix> batch_of(std::size_t count, std::int64_t rows, std::int64_t columns) const {
    std::vector<Matrix> batch = integer_batch(3, rows, columns, layout, dtype);
    for (Matrix& one : batch) {
      if (config.operands.is_quantized())
        one = whole_quantized(GetParam().weights, rows, columns, dtype, fill_of_dense(one));
    }
    while (batch.size() < count) batch.push_back(batch[batch.size() - 3]);
    return batch;
  }

  static Fill fill_of_dense(const Matrix& matrix) {
    return [values = convert(to_dense(matrix), DType::s32)](std::int64_t row, std::int64_t column) {
      return values.as<int>()[row * values.shape[1] + column];
    };
  }

  void expect_exact(const GroupedCase& test) const {
    const Precision precision = dtype == DType::f32 ? Precision::tf32 : Precision::standard;
    std::vector<std::shared_ptr<const PackedWeight>> packed;
    packed.reserve(test.w.size());
    for (const Matrix& matrix : test.w) {
      packed.push_back(packed.size() < 3 ? gpu::pack(layout, matrix, cuda(), {.layout = layout, .precision = precision})
                                         : packed[packed.size() - 3]);
    }
    const auto batch = gpu::TiledBatch::of(packed);
    ASSERT_NE(batch, nullptr);
    const ExactGrouped exact(test, cuda());
    const plan::Problem problem = batch->problem(exact.tokens(), exact.tokens(), dtype);
    // With few columns, an index of groups may happen to need no sorting, or no looking up.
    if (problem.operands != config.operands) {
      EXPECT_LT(problem.columns, 1024);
      return;
    }
    for (const int ways : {1, 2}) {
      if (!config.is_sm80() && ways > config.blocks_per_sm) continue;
      const plan::Choice choice = config.is_sm80() ? plan::Choice{config, plan::Sharing::split_k, ways}
                                                   : plan::Choice{config, plan::Sharing::stream_k, 1, ways};
      if (choice.parts > 1 && problem.columns <= config.columns) continue;
      const gpu::Launcher launcher(*batch, problem, choice, true);
      const Tensor scratch = poisoned_bytes(launcher.workspace_bytes(), cuda());
      EXPECT_TRUE(exact.is_passed_by([&](const auto& x, const Tensor& ends, const auto& y, const RunOptions& options) {
        Product product = as_product(x, y, options);
        product.groups = {.count = ends.size(), .ends = ends.as<std::int32_t>()};
        // The second run overlaps the first, and finds the scratch memory as that left it.
        launcher.run(product, {scratch.data, launcher.workspace_bytes()}, nullptr);
        product.groups.ends_are_ready = true;
        launcher.run(product, {scratch.data, launcher.workspace_bytes()}, nullptr);
      })) << launcher.name();
    }
  }

  const kernels::Config config = GetParam().config;
  const Layout layout = config.operands.layout;
  const DType dtype = gpu::host_type(config.operands.x);
  const DType narrow_y = dtype == DType::f32 || dtype == DType::bf16 ? dtype : DType::f16;
};

// Few tiles with a long k, so that all are cut into runs.
TEST_P(GroupedKernel, FewTokens) {
  expect_exact({.w = batch_of(4, 80, 8192 + 128), .counts = {0, 3, 1, 2}, .has_terms = true});
}

// More tiles than CTAs, more matrices than lanes, and every count around a block's width.
TEST_P(GroupedKernel, UnevenCounts) {
  const int width = config.tokens;
  std::vector<std::int32_t> counts(170);
  for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = i / 40 == 1 ? 0 : static_cast<int>(scramble(i) % 12);
  std::ranges::copy(std::array{width - 1, width, width + 1, 0, 9 * width + 5}, counts.begin() + 30);
  for (const bool gated : {false, true}) {
    expect_exact({.w = batch_of(counts.size(), 304, 384), .counts = counts, .y_dtype = narrow_y, .gated = gated});
  }
}

TEST_P(GroupedKernel, NoTokens) { expect_exact({.w = batch_of(3, 64, 256), .counts = {0, 0, 0}}); }

INSTANTIATE_TEST_SUITE_P(Sample, GroupedKernel, ::testing::ValuesIn(grouped_configs_in_steps(13)), quantized_test_name);

}  // namespace
}  // namespace sievemm::testing
