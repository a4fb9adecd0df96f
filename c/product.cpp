// Weights, plans and layers of experts, and the verifier of their results.
#include <span>
#include <string>

#include "boundary.hpp"

using namespace sievemm;
using namespace sievemm::c;

// NOLINTBEGIN(readability-identifier-naming): the header names them
struct sievemm_plan {
  Plan plan;
  std::string kernel = plan.kernel();
};

struct sievemm_experts {
  Experts layer;
};
// NOLINTEND(readability-identifier-naming)

namespace {

const Weight& weight_in(const sievemm_weight* weight) { return required(weight, "The weight").weight; }

std::optional<int> unless_zero(int value) { return value != 0 ? std::optional(value) : std::nullopt; }

std::optional<TileShape> tile_of(std::span<const std::int32_t, 3> sizes) {
  const TileShape shape{sizes[0], sizes[1], sizes[2]};
  return shape != TileShape{} ? std::optional(shape) : std::nullopt;
}

PlanOptions plan_options_of(const sievemm_plan_options* options, std::int64_t tokens) {
  const sievemm_plan_options given = read(options, "sievemm_plan_options");
  return {.tokens = tokens,
          .threads = given.threads,
          .x_dtype = given.x_dtype != 0 ? std::optional(dtype_of(given.x_dtype, "x_dtype")) : std::nullopt,
          .block = tile_of(given.block),
          .warp = tile_of(given.warp),
          .instruction = tile_of(given.instruction),
          .stages = unless_zero(given.stages),
          .split_k = unless_zero(given.split_k),
          .overlap_launches = given.serial == 0};
}

BareWeight bare_weight_of(const sievemm_bare_weight* weight) {
  const sievemm_bare_weight given = read(&required(weight, "The weight"), "sievemm_bare_weight");
  return {.dtype = dtype_of(given.dtype, "The dtype"),
          .shape = given.batch != 0 ? Shape{given.batch, given.rows, given.columns} : Shape{given.rows, given.columns},
          .device = device_of(given.device, "The device"),
          .precision = precision_of(given.precision),
          .is_shared = given.is_shared != 0};
}

VerifyOptions verify_options_of(const sievemm_verify_options& given, Stream stream) {
  return {.precision = precision_of(given.precision),
          .device = given.device != 0 ? std::optional(device_of(given.device, "The device")) : std::nullopt,
          .threads = given.threads,
          .stream = stream,
          .shortcuts = {.f16_accumulation = given.f16_accumulation != 0,
                        .rounded_partials = given.rounded_partials,
                        .round_before_bias = given.round_before_bias != 0,
                        .sums_through_f32 = given.sums_through_f32 != 0,
                        .rounded_weights = given.rounded_weights != 0},
          .out_dtype = given.out_dtype != 0 ? std::optional(dtype_of(given.out_dtype, "out_dtype")) : std::nullopt};
}

}  // namespace

sievemm_status sievemm_pack(const sievemm_matrix* matrix, const sievemm_pack_options* options, void* stream,
                            sievemm_weight** weight) {
  return guarded(__func__, [&] {
    const sievemm_pack_options given = read(options, "sievemm_pack_options");
    WeightOptions complete{.layout = enumerator(given.layout, SIEVEMM_LAYOUT_AUTO, Layout::hybrid, "The layout"),
                           .precision = precision_of(given.precision),
                           .stream = stream};
    if (given.device != 0) complete.device = device_of(given.device, "The device");
    if (given.token_counts < 0) refuse("token_counts is {}. Give the length of `tokens`.", given.token_counts);
    if (given.token_counts > 0)
      complete.tokens.assign(&required(given.tokens, "tokens"), given.tokens + given.token_counts);
    const sievemm_matrix& held = required(matrix, "The matrix");
    create(weight, [&] {
      return sievemm_weight{held.is_batch ? Weight(held.matrices, complete) : Weight(held.matrices[0], complete)};
    });
  });
}

sievemm_status sievemm_weight_describe(const sievemm_weight* weight, sievemm_description* description) {
  return guarded(__func__, [&] {
    write(description, [&] {
      const Weight& w = weight_in(weight);
      sievemm_description all =
          description_of(w.batch().value_or(0), w.rows(), w.columns(), w.dtype(), w.device(), w.format());
      all.layout = static_cast<std::int32_t>(w.layout());
      all.nonzeros = w.nonzeros();
      all.bytes = w.bytes();
      all.buffer_bytes = w.buffer_bytes();
      return all;
    });
  });
}

sievemm_status sievemm_unpack(const sievemm_weight* weight, void* stream, sievemm_matrix** matrix) {
  return guarded(__func__, [&] {
    const Weight& w = weight_in(weight);
    create(matrix,
           [&] { return w.format() ? held_matrices(w.unpack_quantized()) : held_matrices(w.unpack(stream), stream); });
  });
}

sievemm_status sievemm_weight_to_buffer(const sievemm_weight* weight, void* buffer, int64_t bytes, void* stream) {
  return guarded(
      __func__, [&] { weight_in(weight).to_buffer({buffer, DType::u8, {bytes}, weight_in(weight).device()}, stream); });
}

sievemm_status sievemm_weight_from_buffer(const void* buffer, int64_t bytes, sievemm_device device, void* stream,
                                          sievemm_weight** weight) {
  return guarded(__func__, [&] {
    const ConstTensor all(TensorView(buffer, DType::u8, {bytes}, device_of(device, "The device")));
    create(weight, [&] { return sievemm_weight{Weight::from_buffer(all, {.stream = stream})}; });
  });
}

void sievemm_weight_free(sievemm_weight* weight) { delete weight; }

sievemm_status sievemm_matmul(const sievemm_weight* weight, const sievemm_tensor* x, const sievemm_tensor* y,
                              const sievemm_run_options* options, void* stream) {
  return guarded(__func__,
                 [&] { matmul(weight_in(weight), view_of(x, "X"), view_of(y, "Y"), run_options_of(options), stream); });
}

sievemm_status sievemm_grouped_matmul(const sievemm_weight* weight, const sievemm_tensor* x, const sievemm_tensor* ends,
                                      const sievemm_tensor* y, const sievemm_run_options* options, void* stream) {
  return guarded(__func__, [&] {
    grouped_matmul(weight_in(weight), view_of(x, "X"), view_of(ends, "ends"), view_of(y, "Y"), run_options_of(options),
                   stream);
  });
}

sievemm_status sievemm_plan_create(const sievemm_weight* weight, int64_t most_tokens,
                                   const sievemm_plan_options* options, sievemm_plan** plan) {
  return guarded(__func__, [&] {
    create(plan, [&] { return sievemm_plan{Plan(weight_in(weight), plan_options_of(options, most_tokens))}; });
  });
}

sievemm_status sievemm_bare_bytes(const sievemm_bare_weight* weight, int64_t* bytes) {
  return guarded(__func__, [&] { required(bytes, "bytes") = bare_weight_of(weight).bytes(); });
}

sievemm_status sievemm_pack_bare(const sievemm_tensor* w, const sievemm_tensor* buffer, void* stream) {
  return guarded(__func__, [&] { pack_bare(view_of(w, "W"), view_of(buffer, "The bare buffer"), stream); });
}

sievemm_status sievemm_plan_create_bare(const sievemm_bare_weight* weight, int64_t most_tokens,
                                        const sievemm_plan_options* options, sievemm_plan** plan) {
  return guarded(__func__, [&] {
    create(plan, [&] { return sievemm_plan{Plan(bare_weight_of(weight), plan_options_of(options, most_tokens))}; });
  });
}

sievemm_status sievemm_plan_workspace_bytes(const sievemm_plan* plan, size_t* bytes) {
  return guarded(__func__, [&] { required(bytes, "bytes") = required(plan, "The plan").plan.workspace_bytes(); });
}

sievemm_status sievemm_plan_kernel(const sievemm_plan* plan, const char** kernel) {
  return guarded(__func__, [&] { required(kernel, "kernel") = required(plan, "The plan").kernel.c_str(); });
}

sievemm_status sievemm_plan_run(const sievemm_plan* plan, const sievemm_tensor* x, const sievemm_tensor* y,
                                const sievemm_run_options* options, void* stream) {
  return guarded(__func__, [&] {
    required(plan, "The plan").plan.run(view_of(x, "X"), view_of(y, "Y"), run_options_of(options), stream);
  });
}

void sievemm_plan_free(sievemm_plan* plan) { delete plan; }

sievemm_status sievemm_experts_create(const sievemm_weight* gate_up, const sievemm_weight* down,
                                      const sievemm_experts_options* options, sievemm_experts** experts) {
  return guarded(__func__, [&] {
    const sievemm_experts_options given = read(options, "sievemm_experts_options");
    if (given.activation != nullptr && given.swiglu != nullptr) refuse("Both activation and swiglu are set. Give one.");
    Experts::AnyActivation activation =
        given.activation != nullptr ? activation_of(*given.activation) : Activation::silu;
    if (given.swiglu != nullptr) activation = ClampedSwiglu{given.swiglu[0], given.swiglu[1], given.swiglu[2]};
    const ExpertBiases biases{optional_tensor(given.gate_up_bias, "gate_up_bias"),
                              optional_tensor(given.down_bias, "down_bias")};
    create(experts, [&] { return sievemm_experts{Experts(weight_in(gate_up), weight_in(down), activation, biases)}; });
  });
}

sievemm_status sievemm_experts_workspace_bytes(const sievemm_experts* experts, int64_t tokens, int64_t top,
                                               size_t* bytes) {
  return guarded(__func__,
                 [&] { required(bytes, "bytes") = required(experts, "The layer").layer.workspace_bytes(tokens, top); });
}

sievemm_status sievemm_experts_run(const sievemm_experts* experts, const sievemm_tensor* x, const sievemm_tensor* ids,
                                   const sievemm_tensor* shares, const sievemm_tensor* y, void* workspace,
                                   size_t workspace_bytes, void* stream) {
  return guarded(__func__, [&] {
    required(experts, "The layer")
        .layer.run(view_of(x, "X"), view_of(ids, "ids"), view_of(shares, "shares"), view_of(y, "Y"),
                   {workspace, workspace_bytes}, stream);
  });
}

void sievemm_experts_free(sievemm_experts* experts) { delete experts; }

sievemm_status sievemm_verify(const sievemm_matrix* w, const sievemm_tensor* x, const sievemm_tensor* y,
                              const sievemm_run_options* run, const sievemm_verify_options* options, void* stream,
                              sievemm_verification* result) {
  const auto judge = [&] {
    const sievemm_matrix& held = required(w, "W");
    const sievemm_verify_options given = read(options, "sievemm_verify_options");
    const VerifyOptions how = verify_options_of(given, stream);
    const RunOptions terms = run_options_of(run);
    const TensorView tokens = view_of(x, "X");
    const TensorView results = view_of(y, "Y");
    if (given.ends != nullptr)
      return verify_grouped(held.matrices, tokens, view_of(given.ends, "ends"), results, terms, how);
    return held.is_batch ? verify(held.matrices, tokens, results, terms, how)
                         : verify(held.matrices[0], tokens, results, terms, how);
  };
  return guarded(__func__, [&] {
    write(result, [&] {
      thread_local Verification last;
      last = judge();
      return sievemm_verification{.struct_size = 0,
                                  .verdict = SIEVEMM_VERDICT_OK + static_cast<int>(last.verdict),
                                  .exact = last.exact ? 1 : 0,
                                  .max_error = last.max_error,
                                  .elements = last.elements,
                                  .suspect_elements = last.suspect_elements,
                                  .wrong_elements = last.wrong_elements,
                                  .explanation = last.explanation.c_str()};
    });
  });
}
