#include <algorithm>
#include <set>
#include <utility>

#include "api/bare.hpp"
#include "api/bounded_relu.hpp"
#include "api/operands.hpp"
#include "api/products.hpp"
#include "api/support.hpp"
#include "api/tiles.hpp"
#include "api/weight_state.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "cuda/plan/layout_choice.hpp"
#include "cuda/plan/planner.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm {
namespace {

bool names_tiles(const PlanOptions& options) {
  return options.block || options.warp || options.instruction || options.stages;
}

/// A GPU's planner does this for itself.
void check_shape_for_cpu(const WeightData& weight, Layout layout, const PlanOptions& options) {
  if (!names_tiles(options)) return;
  const TileCheck check = check_tiles_on(
      cpu(),
      {.dtype = weight.dtype, .layout = layout, .precision = weight.precision, .quantization = weight.quantization},
      options);
  if (!check.ok()) throw InputError(check.refusal);
}

/// Of two packings, only the last has tiles.
const Packing& packing_for(const WeightData& weight, std::span<const Layout> held, const PlanOptions& options) {
  if (held.size() == 1 || names_tiles(options) || options.split_k) return weight.packings.back();
  const Layout fastest = plan::fastest_layout(*weight.layout_problem, held, options.tokens);
  return *std::ranges::find(weight.packings, fastest, &Packing::layout);
}

}  // namespace

struct Plan::State {
  WeightData weight;
  Layout layout = Layout::dense;
  std::int64_t tokens = 0;
  DType x_dtype = DType::f16;
  bool is_one_launch = false;
  std::vector<std::unique_ptr<const PlannedKernel>> kernels = {};  ///< one for each matrix, or that one
  std::size_t workspace_bytes = 0;                                 ///< they use it in turn

  /// adjust(product) sees each before its kernel does.
  template <class Adjust>
  void run(const TensorView& x, const MutableTensorView& y, const RunOptions& options, Stream stream,
           const Adjust& adjust) const;
};

Plan::Plan(const Weight& weight, const PlanOptions& options) {
  if (options.tokens < 0) refuse("A plan for {} tokens is not possible. Token counts start at 0.", options.tokens);
  if (options.threads < 0) refuse("{} threads are not possible. Ask for 1 or more, or 0 for all.", options.threads);
  const WeightData& data = *weight.state_;
  PlanOptions complete = options;
  complete.x_dtype = options.x_dtype.value_or(operand_type(data.dtype));
  require_type(data, *complete.x_dtype, x_types(data.dtype), "X");
  const Packing& packing = packing_for(data, weight.layouts(), options);
  if (!data.device.is_cuda()) check_shape_for_cpu(data, packing.layout, options);
  State state{data, packing.layout, options.tokens, *complete.x_dtype};
  const std::int64_t matrices = std::ssize(packing.matrices);
  state.is_one_launch = packing.together && matrices > 1 && !plan::names_shape(options) &&
                        options.tokens <= gpu::kLargestDimension / matrices;
  if (state.is_one_launch) {
    state.kernels.push_back(packing.together->plan(complete, options.tokens * matrices));
  } else {
    for (const auto& matrix : packing.matrices) state.kernels.push_back(matrix->plan(complete));
  }
  for (const auto& kernel : state.kernels)
    state.workspace_bytes = std::max(state.workspace_bytes, kernel->workspace_bytes());
  state_ = std::make_shared<const State>(std::move(state));
  log_info("planned {} for {} tokens on {}: {}", to_string(data.shape()), options.tokens, name(data.device), kernel());
}

Plan::Plan(const BareWeight& weight, const PlanOptions& options)
    : Plan(Weight(std::make_shared<const Weight::State>(describe_bare(weight))), options) {}

template <class Adjust>
void Plan::State::run(const TensorView& x, const MutableTensorView& y, const RunOptions& options, Stream stream,
                      const Adjust& adjust) const {
  check_operands(weight, x, y, options);
  if (const std::int64_t count = token_count(weight, x); count > tokens) {
    refuse("X has {} tokens, but the plan is for at most {}. Plan for more, or call matmul().", count, tokens);
  }
  if (x.dtype != x_dtype) {
    refuse("X is {}, but the plan is for {}. Plan with that x_dtype, or call matmul().", name(x.dtype), name(x_dtype));
  }
  check_workspace(options.workspace, workspace_bytes);
  weight.runs->note();
  if (options.bare) weight.check_bare(options.bare->data, stream);
  const Products products(x, y, options, weight.batch.has_value());
  if (std::optional<Product> all = is_one_launch ? products.joined() : std::nullopt) {
    adjust(*all);
    return kernels[0]->run(*all, options.workspace, stream);
  }
  for (std::int64_t matrix = 0; matrix < weight.batch.value_or(1); ++matrix) {
    for (std::int64_t part = 0; part < products.parts(); ++part) {
      Product product = products.at(matrix, part);
      product.groups.first = matrix;
      adjust(product);
      kernels[is_one_launch ? 0 : matrix]->run(product, options.workspace, stream);
    }
  }
}

void Plan::run(const TensorView& x, const MutableTensorView& y, const RunOptions& options, Stream stream) const {
  state_->run(x, y, options, stream, [](const Product& /*product*/) {});
}

void BoundedRelu::run(const Plan& plan, const TensorView& x, const MutableTensorView& y, const RunOptions& options,
                      Stream stream) const {
  plan.state_->run(x, y, options, stream, [&](Product& product) {
    product.terms.activation = epilogue::Curve::bounded_relu;
    product.terms.low = threshold;
    product.terms.high = bound;
    product.sums_are_final = false;
  });
}

std::size_t Plan::workspace_bytes() const { return state_->workspace_bytes; }
Layout Plan::layout() const { return state_->layout; }

std::string Plan::kernel() const {
  std::set<std::string> seen;
  std::string names;
  for (const auto& kernel : state_->kernels) {
    if (const auto [name, is_new] = seen.insert(kernel->name()); is_new) names += (names.empty() ? "" : "; ") + *name;
  }
  return names;
}

struct PlanCache {
  /// A plan lives as long as its Weight. `check` is called before one is made, so that a bad call compiles nothing.
  template <class Check>
  static const Plan& plan_for(const Weight& weight, std::int64_t tokens, DType x_dtype, const Check& check) {
    const Weight::State& state = *weight.state_;
    const std::pair key(rounded_tokens(tokens), x_dtype);
    std::unique_lock lock(state.plans_mutex);
    if (const auto known = state.plans.find(key); known != state.plans.end()) return known->second;
    // Planning may compile for seconds, which must not hold up threads whose plan is there. Of two alike, one stays.
    lock.unlock();
    check();
    const Plan plan(weight, {.tokens = key.first, .x_dtype = x_dtype});
    lock.lock();
    return state.plans.try_emplace(key, plan).first->second;
  }

  static void run(const Weight& weight, const TensorView& x, const MutableTensorView& y, const RunOptions& options,
                  Stream stream) {
    const WeightData& data = *weight.state_;
    const auto check = [&] { check_operands(data, x, y, options); };
    plan_for(weight, token_count(data, x), x.dtype, check).run(x, y, options, stream);
  }
};

void matmul(const Weight& weight, const TensorView& x, const MutableTensorView& y, const RunOptions& options,
            Stream stream) {
  PlanCache::run(weight, x, y, options, stream);
}

}  // namespace sievemm
