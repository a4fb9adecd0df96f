// The exact test for one config, with chosen ways to share out work.
#pragma once

#include <span>

#include "api/products.hpp"
#include "cuda/launch/launcher.hpp"
#include "cuda/plan/types.hpp"
#include "support/exact.hpp"

namespace sievemm::testing {

/// The case in the types and the precision that select these operands.
inline ExactCase with_operands(ExactCase test, kernels::Operands operands) {
  test.dtype = gpu::host_type(operands.w);
  test.x_dtype = gpu::host_type(operands.x);
  if (operands.w == kernels::Type::f32 && !operands.full_f32) test.precision = Precision::tf32;
  if (kernels::is_fp8(operands.w) && !operands.promotes) test.precision = Precision::fast_accumulation;
  return test;
}

inline void expect_exact_with_each(std::span<const plan::Choice> choices, const ExactTest& exact, const ExactCase& test,
                                   const PackedWeight& packed) {
  const auto& weight = dynamic_cast<const gpu::TiledWeight&>(packed);
  for (const plan::Choice& choice : choices) {
    const gpu::Launcher launcher(weight, weight.problem(test.n, test.x_dtype.value_or(test.dtype)), choice, true);
    const Tensor scratch = poisoned_bytes(launcher.workspace_bytes(), cuda());
    EXPECT_TRUE(exact.is_passed_by([&](const TensorView& x, const MutableTensorView& y, const RunOptions& options) {
      const Product product = as_product(x, y, options);
      // The second run overlaps the first, and finds the scratch memory as that left it.
      for (int run = 0; run < 2; ++run) launcher.run(product, {scratch.data, launcher.workspace_bytes()}, nullptr);
    })) << launcher.name();
  }
}

}  // namespace sievemm::testing
