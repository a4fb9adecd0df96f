#include "tune/cold_layer.hpp"

#include <algorithm>
#include <array>

#include <utility>
#include "api/products.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::tune {
namespace {

const gpu::GpuWeight& on_gpu(const WeightData& weight) {
  return dynamic_cast<const gpu::GpuWeight&>(*weight.packings.front().matrices.front());
}

/// A clone would own its memory, and a kernel may load such weights earlier than borrowed ones.
WeightData twin_of(WeightData weight, const WeightOptions& options) {
  if (weight.borrowed.empty()) {
    auto& matrix = weight.packings.front().matrices.front();
    matrix = matrix->clone();
    return weight;
  }
  return pack_weight(std::array{Matrix(copy_to(weight.borrowed.front(), weight.device))}, std::nullopt, options);
}

}  // namespace

ColdLayer::ColdLayer(const bench::Layer& layer, bench::OwnWeights weights, Layout layout, const bench::Sweep& sweep)
    : sweep_(sweep), weights_(std::move(weights)) {
  const WeightOptions options{.device = sweep.device, .layout = layout, .precision = sweep.types.precision};
  copies_.push_back(pack_weight(weights_.matrices, std::nullopt, options));
  const bench::Rotation rotation(weight().bytes());
  while (std::ssize(copies_) < rotation.copies) copies_.push_back(twin_of(copies_.front(), options));
  const auto elements = static_cast<double>(layer.m * layer.k);
  row_ = {.provider = bench::kOwnProvider,
          .problem = {layer.m, layer.k, 0, sweep.types},
          .sparsity = layer.source ? 1 - static_cast<double>(weight().nonzeros()) / elements : layer.sparsity,
          .weights = layer.name,
          .layout = std::string(name(layout)),
          .weight_bytes = weight().bytes()};
  row_.quantization = quantize_options_of(weights_.matrices.front());
}

const gpu::GpuWeight& ColdLayer::weight() const { return on_gpu(copies_.front()); }

bench::Row ColdLayer::row_for(std::int64_t tokens) const {
  bench::Row row = row_;
  row.problem.n = tokens;
  return row;
}

std::vector<bench::Entry> ColdLayer::entries(std::int64_t tokens, std::span<const Load> kernels) const {
  const bench::Row row = row_for(tokens);
  const Device device = sweep_.device;
  const bench::Inputs inputs(row.problem, device);
  const Tensor& x = inputs.x;
  const auto reference = std::make_shared<const Reference>(
      bench::reference_of(weights_.real, inputs, row.problem, sweep_, weights_.shortcuts()));
  // The kernels use it in turn.
  std::size_t scratch_bytes = 0;
  for (const Load& load : kernels) scratch_bytes = std::max(scratch_bytes, load(weight())->workspace_bytes());
  const Tensor scratch = empty(DType::u8, {static_cast<std::int64_t>(scratch_bytes)}, device);

  std::vector<bench::Entry> all;
  for (const Load& load : kernels) {
    std::vector<std::shared_ptr<const PlannedKernel>> loaded;
    loaded.reserve(copies_.size());
    for (const WeightData& copy : copies_) loaded.push_back(load(on_gpu(copy)));
    const Tensor y = empty(sweep_.types.output, {tokens, row.problem.m}, device);
    const Product product = as_product(x, y, {.alpha = row.problem.alpha()});
    // It holds X, to which the product only points.
    const auto launch = [loaded, product, x, scratch, scratch_bytes](std::int64_t copy, Stream stream) {
      loaded[copy]->run(product, {scratch.data, scratch_bytes}, stream);
    };
    const auto judge = [reference, y, precision = sweep_.types.precision] {
      return bench::Judgement{reference->judge(y), precision};
    };
    all.push_back({row, {{launch, bench::Rotation(row.weight_bytes), {y}}}, judge});
  }
  return all;
}

}  // namespace sievemm::tune
