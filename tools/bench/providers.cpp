#include "bench/providers.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/fail.hpp"
#include "cuda/runtime/driver.hpp"
#include "sievemm/forms.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::bench {
namespace {

constexpr double kGibibyte = 1 << 30;

double memory_bytes(Device device) {
  return static_cast<double>(device.is_cuda() ? gpu::properties(device).memory_bytes
                                              : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

/// About what a provider holds beside its weights: X, a few Ys and a reference.
double bytes_beside_weights(std::int64_t m, std::int64_t k, std::int64_t n) {
  return static_cast<double>(n) * (8.0 * k + 32.0 * m);
}

bool is_as_stored(const Layer& layer) {
  return layer.source && !layer.pattern && !layer.pruned_to && layer.source->rows() == layer.m &&
         layer.source->columns() == layer.k;
}

/// A few tokens read only some experts, so it takes more copies of them all to keep those cold.
double packed_copies(const Layer& layer, const Sweep& sweep, double matrix_bytes) {
  if (sweep.terms.top == 0) return 2;
  const std::int64_t tokens = std::min(std::ranges::min(sweep.tokens_of({layer})), sweep.terms.batch);
  const double read = matrix_bytes * static_cast<double>(std::min(tokens * sweep.terms.top, sweep.terms.batch));
  return static_cast<double>(Rotation(static_cast<std::int64_t>(std::min<double>(read, kColdBytes))).copies);
}

double weight_bytes_held(const Layer& layer, const Sweep& sweep) {
  const int made_dense = (is_as_stored(layer) ? 0 : 1) + (layer.with_uniform ? 1 : 0);
  // Each is kept for the reference, beside its packed copies.
  const double packed_share = sweep.layout == Layout::dense ? 1 : 1 - layer.sparsity;
  const auto bytes = static_cast<double>(byte_size(sweep.types.operands, layer.m * layer.k));
  return made_dense * (1 + packed_copies(layer, sweep, packed_share * bytes) * packed_share) * bytes;
}

}  // namespace

void require_room(std::span<const Case> cases, const Sweep& sweep) {
  const std::int64_t tokens = std::ranges::max(sweep.tokens_of(cases.front()));
  double needed = 0;
  const auto batch = static_cast<double>(sweep.terms.batch);
  const double products = sweep.terms.top > 0 ? static_cast<double>(sweep.terms.top) : batch;
  for (const Layer& layer : cases.front()) needed += products * bytes_beside_weights(layer.m, layer.k, tokens);
  for (const Case& layers : cases) {
    for (const Layer& layer : layers) needed += batch * weight_bytes_held(layer, sweep);
  }
  if (needed <= memory_bytes(sweep.device) / 2) return;
  const Layer& layer = cases.front().front();
  refuse(
      "Timing {}x{} with {} tokens takes about {:.0f} GiB, and the limit is half of the {:.0f} GiB of {}. Choose "
      "smaller sizes{}, or fewer sparsities.",
      layer.m, layer.k, tokens, needed / kGibibyte, memory_bytes(sweep.device) / kGibibyte, name(sweep.device),
      sweep.terms.batch > 1 ? ", a smaller batch" : "");
}

void require_room_for_peer(const Problem& problem, Device device) {
  const double needed =
      static_cast<double>(problem.terms.batch) * (2.0 * byte_size(problem.types.operands, problem.m * problem.k) +
                                                  bytes_beside_weights(problem.m, problem.k, problem.n));
  if (needed > memory_bytes(device) / 2) {
    fail("Its dense weights would take {:.0f} GiB, over half of the memory.", needed / kGibibyte);
  }
}

OwnWeights::OwnWeights(const Layer& layer, const Sweep& sweep)
    : matrices(make_matrices(layer, {layer.m, layer.k, 0, sweep.types, sweep.terms}, sweep.device)),
      real(matrices),
      is_structured((layer.source || layer.pattern) && check(matrices.front(), sweep.types.pattern()).ok()) {
  const std::optional<QuantizeOptions> own = layer.source ? quantize_options_of(*layer.source) : std::nullopt;
  if (!sweep.quantization && !own) return;
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    if (!sweep.quantization && is_as_stored(layer)) {
      matrices[i] = with_dtype(*layer.source, sweep.types.operands);
    } else {
      const Matrix on_host =
          real[i].device().is_cuda() ? Matrix(copy_to(std::get<DenseForm>(real[i].form()).values, cpu())) : real[i];
      matrices[i] = quantize(on_host, sweep.quantization ? *sweep.quantization : own.value());
    }
    const Tensor values = dequantize(matrices[i]);
    real[i] = sweep.device.is_cuda() ? copy_to(values, sweep.device) : values;
  }
}

VerifyOptions verify_options(const Problem& problem, const Sweep& sweep) {
  return {.precision = problem.types.precision, .device = sweep.device, .threads = sweep.plan.threads};
}

Reference reference_of(std::span<const Matrix> w, const Inputs& inputs, const Problem& problem, const Sweep& sweep,
                       const Shortcuts& shortcuts) {
  VerifyOptions options = verify_options(problem, sweep);
  options.shortcuts = shortcuts;
  if (problem.terms.batch == 1) return {w.front(), inputs.x, inputs.run, options};
  return {w, inputs.x, inputs.run, options};
}

std::optional<std::int64_t> cutlass_failures(std::span<const Matrix> w, const Inputs& inputs, const Tensor& y,
                                             const Problem& problem, const Sweep& sweep) {
  if (!sweep.cutlass_rule) return std::nullopt;
  const VerifyOptions options = verify_options(problem, sweep);
  const Examiner examiner = problem.terms.batch == 1 ? Examiner(w.front(), inputs.x, inputs.run, options)
                                                     : Examiner(w, inputs.x, inputs.run, options);
  return examiner.measure(y, *sweep.cutlass_rule).from_rounded.cutlass_failures;
}

}  // namespace sievemm::bench
