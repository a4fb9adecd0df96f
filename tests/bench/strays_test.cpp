#include <gtest/gtest.h>

#include "bench/data.hpp"
#include "cuda/layouts/split/packer.hpp"
#include "support/gpu.hpp"

namespace sievemm::bench {
namespace {

void expect_share_broken(Device device) {
  for (const DType dtype : {DType::f16, DType::s8, DType::f32}) {
    const Pattern pattern = dtype == DType::f32 ? Pattern::one_of_two : Pattern::two_of_four;
    for (const int percent : {0, 1, 30, 100}) {
      // 10 by 20 tiles, and the last of each are partial.
      const Layer layer{.m = 590,
                        .k = 20 * 1024 / bit_width(dtype) - 5,
                        .sparsity = 0.5,
                        .pattern = pattern,
                        .strays = percent / 100.0};
      EXPECT_EQ(gpu::split_packer::violating_tiles(gpu::split_packer::survey(make_weights(layer, dtype, device))),
                2 * percent);
    }
  }
}

TEST(Strays, BreakExactlyTheirShareOfTheTiles) { expect_share_broken(cpu()); }

using GpuStrays = testing::GpuTest;

TEST_F(GpuStrays, BreakExactlyTheirShareOfTheTiles) { expect_share_broken(cuda()); }

}  // namespace
}  // namespace sievemm::bench
