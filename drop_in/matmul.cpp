// Plans, and the product itself.
#include "matmul.hpp"

#include <map>
#include <mutex>
#include <tuple>

#include "api/bounded_relu.hpp"
#include "cuda/runtime/driver.hpp"
#include "selection.hpp"
#include "sievemm/bare.hpp"

namespace sievemm::sparse_lt {
namespace {

Plan make_plan(const MatrixDescriptor& w, std::int64_t tokens, Device device) {
  try {
    return Plan(bare_weight(w, device), {.tokens = tokens});
  } catch (const InputError& limit) {
    throw Refusal(kNotSupported, limit.what());
  }
}

/// PyTorch sets up a plan for every product, so all but the first of a shape are only looked up.
const Plan& plan_for(const ProductDescriptor& product, Device device) {
  const MatrixDescriptor& w = product.w;
  const std::int64_t tokens = rounded_tokens(product.x.rows);
  const std::tuple key(device.index, w.dtype, w.batch, w.batch_stride == 0, w.rows, w.columns, tokens);
  static std::mutex mutex;
  static auto& plans = *new std::map<decltype(key), Plan>;  // they can't wait for a GPU while the process ends
  std::unique_lock lock(mutex);
  if (const auto known = plans.find(key); known != plans.end()) return known->second;
  // Planning may compile for seconds, which must not hold up other threads.
  lock.unlock();
  const Plan plan = make_plan(w, tokens, device);
  lock.lock();
  return plans.try_emplace(key, plan).first->second;
}

/// The arguments of cusparseLtMatmul that are not descriptors.
struct Operands {
  const void* alpha;
  const void* a;
  const void* b;
  const void* beta;
  const void* c;
  void* d;
  void* workspace;
};

/// Vectors have a value for each row of W, as in NVIDIA's library. With a structured B, that is for each column of D.
RunOptions terms_of(const MatmulPlan& planned, const Operands& given) {
  const ProductDescriptor& product = planned.product;
  const auto vector = [&](const void* values, std::string_view what) {
    return TensorView(not_null(values, what), DType::f32, {product.w.rows}, planned.device);
  };
  const auto number = [](const void* value, std::string_view what) {
    return *not_null(static_cast<const float*>(value), what);
  };
  RunOptions terms;
  if (product.alpha_vector == 0) {
    terms.alpha = number(given.alpha, "alpha");
    terms.beta = number(given.beta, "beta");
  } else {
    terms.w_scale = vector(given.alpha, "alpha");
    // NVIDIA's library reads no single beta beside a vector of alpha.
    if (product.beta_vector != 0) terms.beta = vector(given.beta, "beta");
  }
  if (!terms.beta.is(0)) terms.c = product.c.view(given.c, planned.device, "C");
  // NVIDIA's library lets a program move the bias after the plan is made, but not add one.
  const void* bias = product.bias != nullptr ? latest(planned.source, product).bias : nullptr;
  if (bias != nullptr) {
    const std::int64_t rows = product.w.rows;
    terms.bias = product.w.batch == 1 ? TensorView(bias, product.bias_dtype(), {rows}, planned.device)
                                      : TensorView(bias, product.bias_dtype(), {product.w.batch, rows},
                                                   {product.bias_stride, 1}, planned.device);
  }
  if (product.gelu != 0) {
    terms.activation = Activation::gelu_tanh;
    terms.out_scale = product.gelu_scale;
  }
  return terms;
}

void multiply(const MatmulPlan& planned, const Operands& given, const Stream* streams, std::int32_t stream_count) {
  const ProductDescriptor& product = planned.product;
  if (stream_count < 0) refuse("numStreams is {}, but it must be 0 or more.", stream_count);
  const Stream stream = stream_count > 0 ? *not_null(streams, "streams") : nullptr;
  const auto [w, x] = product.a_is_w ? std::pair(given.a, given.b) : std::pair(given.b, given.a);
  RunOptions options = terms_of(planned, given);
  options.bare =
      TensorView(not_null(w, "The compressed matrix"), DType::u8, {bare_weight(product.w).bytes()}, planned.device);
  options.workspace = {given.workspace, planned.plan->workspace_bytes()};
  const TensorView tokens = product.x.view(x, planned.device, "The dense factor");
  const MutableTensorView y = product.y.view(given.d, planned.device, "D");
  if (product.relu == 0 || product.gelu != 0) return planned.plan->run(tokens, y, options, stream);
  BoundedRelu{product.relu_threshold, product.relu_bound}.run(*planned.plan, tokens, y, options, stream);
}

}  // namespace

Status cusparseLtMatmulPlanInit(const Opaque* handle, Opaque* plan, const Opaque* matmul, const Opaque* selection) {
  return call(__func__, handle, [&] {
    const ProductDescriptor product = object_in<ProductDescriptor>(matmul).with_latest_batches();
    object_in<Selection>(selection);
    product.refuse_scales();
    const Device device = gpu::current_device();
    set_up(plan, MatmulPlan{product, matmul, device, &plan_for(product, device)});
  });
}

Status cusparseLtMatmulPlanDestroy(const Opaque* plan) { return destroy<MatmulPlan>(__func__, plan); }

Status cusparseLtMatmulGetWorkspace(const Opaque* handle, const Opaque* plan, std::size_t* bytes) {
  return call(__func__, handle,
              [&] { *not_null(bytes, "workspaceSize") = object_in<MatmulPlan>(plan).plan->workspace_bytes(); });
}

Status cusparseLtMatmul(const Opaque* handle, const Opaque* plan, const void* alpha, const void* a, const void* b,
                        const void* beta, const void* c, void* d, void* workspace, Stream* streams,
                        std::int32_t stream_count) {
  return call(__func__, handle, [&] {
    multiply(object_in<MatmulPlan>(plan), {alpha, a, b, beta, c, d, workspace}, streams, stream_count);
  });
}

/// The planner has chosen already. But programs read D afterwards, so it multiplies once.
Status cusparseLtMatmulSearch(const Opaque* handle, Opaque* plan, const void* alpha, const void* a, const void* b,
                              const void* beta, const void* c, void* d, void* workspace, Stream* streams,
                              std::int32_t stream_count) {
  return call(__func__, handle, [&] {
    multiply(object_in<MatmulPlan>(plan), {alpha, a, b, beta, c, d, workspace}, streams, stream_count);
  });
}

}  // namespace sievemm::sparse_lt
