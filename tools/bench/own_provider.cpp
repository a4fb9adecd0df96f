#include <algorithm>

#include "api/grouped.hpp"
#include "bench/providers.hpp"
#include "bench/routing.hpp"
#include "core/arithmetic.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::bench {
namespace {

/// An expert gets only its share of them.
std::vector<std::int64_t> tokens_of_a_matrix(const Layer& layer, const Sweep& sweep) {
  std::vector<std::int64_t> counts = sweep.tokens_of({layer});
  if (sweep.terms.top == 0) return counts;
  for (std::int64_t& count : counts) count = ceil_div(count * sweep.terms.top, sweep.terms.batch);
  return counts;
}

/// That any of the sweep's products reads.
std::int64_t fewest_experts(const Layer& layer, const Sweep& sweep) {
  std::int64_t fewest = sweep.terms.batch;
  for (const std::int64_t tokens : sweep.tokens_of({layer})) {
    fewest = std::min(fewest, RandomRouting({layer.m, layer.k, tokens, sweep.types, sweep.terms}).used());
  }
  return fewest;
}

}  // namespace

OwnProvider::OwnProvider(const Layer& layer, const Sweep& sweep, bool control)
    : sweep_(&sweep), weights_(layer, sweep) {
  const std::vector<Matrix>& matrices = weights_.matrices;
  const WeightOptions options{.device = sweep.device,
                              .layout = sweep.layout,
                              .precision = sweep.types.precision,
                              .tokens = tokens_of_a_matrix(layer, sweep)};
  const Weight weight = sweep.terms.batch == 1 ? Weight(matrices.front(), options) : Weight(matrices, options);
  copies_.push_back(weight);
  // A run reads only one of the layouts that a Weight holds, and the smallest must be cold too.
  std::int64_t fewest_bytes = weight.bytes();
  for (const Layout layout : weight.layouts()) fewest_bytes = std::min(fewest_bytes, weight.bytes(layout));
  if (sweep.terms.top > 0) fewest_bytes = fewest_bytes / sweep.terms.batch * fewest_experts(layer, sweep);
  while (std::ssize(copies_) < Rotation(fewest_bytes).copies) {
    // Each copy is held as the first is, and a clone is never in place.
    copies_.push_back(weight.in_place() ? Weight(weight.unpack(), options) : weight.clone());
  }
  const auto elements = static_cast<double>(sweep.terms.batch * layer.m * layer.k);
  row_ = {.provider = kOwnProvider,
          .problem = {layer.m, layer.k, 0, sweep.types, sweep.terms},
          .sparsity = layer.source ? (elements - static_cast<double>(weight.nonzeros())) / elements : layer.sparsity,
          .weights = layer.name,
          .control = control};
  row_.quantization = quantize_options_of(matrices.front());
}

PlanOptions OwnProvider::plan_options(std::int64_t tokens, bool overlap_launches) const {
  PlanOptions options = sweep_->plan;
  options.tokens = tokens;
  options.x_dtype = sweep_->terms.x_dtype;
  options.overlap_launches = overlap_launches;
  return options;
}

Contender OwnProvider::contender(const Problem& problem, const Inputs& inputs, bool overlap_launches) const {
  std::vector<Plan> plans;
  plans.reserve(copies_.size());
  for (const Weight& copy : copies_) plans.emplace_back(copy, plan_options(problem.n, overlap_launches));
  const std::size_t scratch_bytes = plans.front().workspace_bytes();
  const Tensor scratch = empty(DType::u8, {static_cast<std::int64_t>(scratch_bytes)}, sweep_->device);
  const Tensor y = make_y(problem, sweep_->device);
  Inputs own = inputs;
  own.run.workspace = {scratch.data, scratch_bytes};
  const auto launch = [plans, own, y, owner = scratch.owner](std::int64_t copy, Stream stream) {
    plans[copy].run(own.x, y, own.run, stream);
  };
  return {launch, Rotation(copies_.front().bytes(plans.front().layout())), {y}};
}

Entry OwnProvider::enter_grouped(std::int64_t tokens) const {
  Entry entry{row_};
  Problem& problem = entry.row.problem;
  problem.n = tokens;
  const RandomRouting routing(problem);
  const Problem sorted{problem.m, problem.k, problem.all_tokens(), problem.types};
  const Inputs inputs(sorted, sweep_->device);
  const Tensor ends = copy_to({routing.ends().data(), DType::s32, {problem.terms.batch}}, sweep_->device);
  const Tensor y = make_y(sorted, sweep_->device);
  std::size_t scratch_bytes = 0;
  for (const Weight& copy : copies_) {
    const PlannedKernel& kernel =
        GroupedProduct(copy).kernel(rounded_tokens(sorted.n), rounded_tokens(sorted.n), inputs.x.dtype);
    scratch_bytes = kernel.workspace_bytes();
    entry.row.kernel = kernel.name();
  }
  entry.row.layout = name(copies_.front().layout());
  entry.row.weight_bytes = copies_.front().bytes() / problem.terms.batch * routing.used();
  entry.row.bytes = entry.row.weight_bytes + token_bytes(problem);
  const Tensor scratch = empty(DType::u8, {static_cast<std::int64_t>(scratch_bytes)}, sweep_->device);
  const auto launch = [=, this](std::int64_t copy, Stream stream) {
    RunOptions run = inputs.run;
    run.workspace = {scratch.data, scratch_bytes};
    grouped_matmul(copies_[copy], inputs.x, ends, y, run, stream);
  };
  entry.contenders = {{launch, Rotation(entry.row.weight_bytes), {y}}};
  entry.judge = [=, this] {
    VerifyOptions options = verify_options(sorted, *sweep_);
    options.shortcuts = weights_.shortcuts();
    return Judgement{verify_grouped(weights_.real, inputs.x, ends, y, inputs.run, options), sorted.types.precision};
  };
  return entry;
}

Entry OwnProvider::enter(std::int64_t tokens) const {
  if (sweep_->terms.top > 0) return enter_grouped(tokens);
  Entry entry{row_};
  Problem& problem = entry.row.problem;
  problem.n = tokens;
  const Plan plan(copies_.front(), plan_options(tokens, true));
  entry.row.layout = name(plan.layout());
  entry.row.kernel = plan.kernel();
  entry.row.weight_bytes = copies_.front().bytes(plan.layout());
  entry.row.bytes = entry.row.weight_bytes + token_bytes(problem);
  const Inputs inputs(problem, sweep_->device);
  entry.contenders.push_back(contender(problem, inputs, true));
  if (sweep_->device.is_cuda()) entry.contenders.push_back(contender(problem, inputs, false));
  // The reference is several times the size of Y, so it is made only when it is needed.
  entry.judge = [this, inputs, problem, contenders = entry.contenders] {
    const Reference reference = reference_of(weights_.real, inputs, problem, *sweep_, weights_.shortcuts());
    const auto judge = [&](const Contender& one) {
      const Tensor& y = one.outputs.front();
      return Judgement{reference.judge(y), problem.types.precision,
                       cutlass_failures(weights_.real, inputs, y, problem, *sweep_)};
    };
    return contenders.size() > 1 ? worse(judge(contenders[0]), judge(contenders[1])) : judge(contenders[0]);
  };
  return entry;
}

}  // namespace sievemm::bench
