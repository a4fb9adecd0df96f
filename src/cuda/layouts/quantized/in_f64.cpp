#include "cuda/layouts/quantized/in_f64.hpp"

#include <limits>

#include "core/arithmetic.hpp"
#include "cuda/jit/kernel.hpp"
#include "cuda/launch/matmul_source.hpp"
#include "cuda/launch/output.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/types.hpp"

namespace sievemm::gpu::quantized_layout {
namespace {

constexpr std::int64_t kBlockTokens = 8;

class F64Launcher final : public PlannedKernel {
 public:
  explicit F64Launcher(PackedTiles packed)
      : packed_(std::move(packed)),
        kernel_(packed_.device, source_in_f64(kernel_operands(index().layout, index().dtype, index().dtype,
                                                              Precision::standard, index().codes.how))) {}

  void run(const Product& product, Workspace /*workspace*/, Stream stream) const override {
    const std::int64_t blocks = index().row_tiles * ceil_div(product.tokens, kBlockTokens);
    if (blocks > std::numeric_limits<std::int32_t>::max()) {
      refuse("{} rows by {} tokens need more blocks than one launch has. Multiply in batches.", index().rows,
             product.tokens);
    }
    const double scale = index().codes.matrix_scale;
    kernel_.launch({.grid = {blocks, 1, 1}, .threads = kernels::kWarpgroupThreads}, stream,
                   output_of(product, index().rows), packed_.matrix(), matrix_of(product.x, product.x_dtype),
                   index().codes.divides ? 1 / scale : scale);
  }

  std::size_t workspace_bytes() const override { return 0; }
  std::string name() const override { return fmt::format("{} in f64", sievemm::name(index().codes.format)); }

 private:
  const TileIndex& index() const { return *packed_.index; }

  PackedTiles packed_;
  Kernel kernel_;
};

}  // namespace

KernelSource source_in_f64(kernels::Operands operands) {
  operands.quantization = with_table(operands.quantization, kernels::Scales::in_f64);
  return {"cuda/layouts/quantized/in_f64.cuh",
          fmt::format("sievemm::kernels::quantized_matmul_in_f64<sievemm::kernels::Operands{}>", spelled(operands))};
}

std::unique_ptr<PlannedKernel> plan_in_f64(const PackedTiles& packed) { return std::make_unique<F64Launcher>(packed); }

double in_f64_us(const plan::LayoutProblem& problem, std::int64_t tokens) {
  constexpr double kWeightsPerUs = 1000;  // of an SM
  return 1 + problem.elements() * static_cast<double>(ceil_div(tokens, kBlockTokens)) / kWeightsPerUs /
                 problem.gpu.multiprocessors;
}

}  // namespace sievemm::gpu::quantized_layout
