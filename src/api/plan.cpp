#include <algorithm>
#include <bit>

#include "api/operands.hpp"
#include "api/weight_state.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm {

struct Plan::State {
  WeightData weight;
  std::int64_t tokens = 0;
  std::unique_ptr<const PlannedKernel> kernel;
};

Plan::Plan(const Weight& weight, const PlanOptions& options) {
  if (options.tokens < 0) refuse("A plan for {} tokens is not possible. Token counts start at 0.", options.tokens);
  if (options.threads < 0) refuse("{} threads are not possible. Ask for 1 or more, or 0 for all.", options.threads);
  const WeightData& data = *weight.state_;
  state_ = std::make_shared<const State>(State{data, options.tokens, data.packed->plan(options)});
  log_info("planned {}x{} for {} tokens on {}: {}", data.rows, data.columns, options.tokens, name(data.device),
           kernel());
}

void Plan::run(const TensorView& x, const MutableTensorView& y, const RunOptions& options, Stream stream) const {
  if (const std::int64_t tokens = check_operands(state_->weight, x, y, options); tokens > state_->tokens) {
    refuse("X has {} tokens, but the plan is for at most {}. Plan for more, or call matmul().", tokens, state_->tokens);
  }
  const Workspace& workspace = options.workspace;
  if (workspace.data != nullptr && workspace.bytes < workspace_bytes()) {
    refuse("The workspace has {} bytes, but the plan needs {}. Pass workspace_bytes() of it, or none.", workspace.bytes,
           workspace_bytes());
  }
  if (reinterpret_cast<std::uintptr_t>(workspace.data) % 16 != 0) {
    refuse("The workspace starts at {}, but it must be aligned to 16 bytes.", workspace.data);
  }
  for (const Product& product : as_products(x, y, options)) state_->kernel->run(product, workspace, stream);
}

std::size_t Plan::workspace_bytes() const { return state_->kernel->workspace_bytes(); }
std::string Plan::kernel() const { return state_->kernel->name(); }

struct PlanCache {
  /// Token counts round up to a power of two, so that a Weight keeps few plans however its batches vary.
  static Plan plan_for(const Weight& weight, const TensorView& x, const TensorView& y, const RunOptions& options) {
    const Weight::State& state = *weight.state_;
    const auto tokens = static_cast<std::uint64_t>(check_operands(state, x, y, options));
    const auto rounded = static_cast<std::int64_t>(std::bit_ceil(tokens));
    const std::scoped_lock lock(state.plans_mutex);
    return state.plans.try_emplace(rounded, weight, PlanOptions{.tokens = rounded}).first->second;
  }
};

void matmul(const Weight& weight, const TensorView& x, const MutableTensorView& y, const RunOptions& options,
            Stream stream) {
  PlanCache::plan_for(weight, x, y, options).run(x, y, options, stream);
}

}  // namespace sievemm
