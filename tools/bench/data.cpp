#include "bench/data.hpp"

#include <algorithm>
#include <cmath>

#include "bench/problem.hpp"
#include "bench/strays.hpp"
#include "core/arithmetic.hpp"
#include "core/context.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "cuda/device/passes/draw.hpp"
#include "cuda/jit/kernel.hpp"
#include "sievemm/memory.hpp"
#include "sievemm/prune.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::bench {
namespace {

/// Most trained weights would round to 0 in 8 bits, and a far sparser matrix would be timed. So a nonzero stays one.
ConstTensor rounded(const ConstTensor& values, DType dtype) {
  if (bit_width(dtype) != 8 || values.dtype == dtype) return convert(values, dtype);
  const Tensor wide = convert(values, DType::f32);
  const auto least = static_cast<float>(decode(dtype, 1));
  const std::int64_t count = wide.size();
#pragma omp parallel for num_threads(team_if())
  for (std::int64_t i = 0; i < count; ++i) {
    float& value = wide.as<float>()[i];
    if (value != 0 && std::abs(value) < least) value = std::copysign(least, value);
    if (dtype == DType::s8) value = std::nearbyint(value);
  }
  return convert(wide, dtype);
}

/// The source in its stored form, with values of `dtype`.
Matrix with_values(const Matrix& source, DType dtype, bool only_mask) {
  return std::visit(
      [&]<class Form>(Form form) {
        form.values = only_mask ? ConstTensor(random_tensor(dtype, form.values.shape, cpu(), Seed::weights))
                                : rounded(form.values, dtype);
        if constexpr (std::is_same_v<Form, DenseForm>) {
          return Matrix(form.values);
        } else {
          return Matrix(source.rows(), source.columns(), std::move(form));
        }
      },
      source.form());
}

Tensor repeated(const Matrix& source, std::int64_t m, std::int64_t k) {
  Tensor result = zeros(source.dtype(), {m, k});
#pragma omp parallel for num_threads(team_if())
  for (std::int64_t row = 0; row < m; ++row) {
    for (std::int64_t column = 0; column < k; column += source.columns()) {
      source.read_row(row % source.rows(), 0, std::min(source.columns(), k - column),
                      result.as<char>() + byte_size(result.dtype, row * k + column));
    }
  }
  return result;
}

}  // namespace

gpu::KernelSource draw_kernel() { return {"cuda/device/passes/draw.cuh", "sievemm::kernels::draw_elements"}; }

void require_drawable(DType dtype) {
  const bool is_wide_float = dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32;
  if (!is_wide_float && !is_fp8(dtype) && dtype != DType::s8) {
    refuse("The benchmark has no {} data. Choose --dtype f16, bf16, f32, tf32, e4m3, e5m2 or s8.", name(dtype));
  }
}

Tensor random_tensor(DType dtype, const Shape& shape, Device device, Seed seed, double sparsity,
                     std::optional<Pattern> pattern) {
  const ElementFormat& format = element_format(dtype);
  require_drawable(dtype);
  Tensor result = empty(dtype, shape, device);
  const double zero_chance = pattern ? std::max(2 * sparsity - 1, 0.0) : sparsity;
  const kernels::Draw draw{.data = result.data,
                           .count = result.size(),
                           .columns = shape.back(),
                           .bits = format.bits,
                           .fraction_bits = format.fraction_bits,
                           .exponent_bias = format.exponent_bias,
                           .group = pattern ? group_size(*pattern) : 0,
                           .seed = static_cast<unsigned>(seed),
                           .zero_below = static_cast<unsigned long long>(std::ldexp(zero_chance, 32))};
  if (device.is_cuda()) {
    constexpr int kThreads = 256;
    const std::int64_t blocks = std::clamp<std::int64_t>(ceil_div(draw.count, kThreads), 1, 4096);
    gpu::Kernel(device, draw_kernel()).launch({.grid = {blocks, 1, 1}, .threads = kThreads}, nullptr, draw);
    synchronize(device);
  } else {
#pragma omp parallel for num_threads(team_if())
    for (std::int64_t index = 0; index < draw.count; ++index) kernels::draw_element(draw, index);
  }
  return result;
}

Matrix make_weights(const Layer& layer, DType dtype, Device device) {
  if (!layer.source) {
    const Tensor drawn = random_tensor(dtype, {layer.m, layer.k}, device, Seed::weights, layer.sparsity, layer.pattern);
    add_strays(drawn, layer.strays);
    return drawn;
  }
  Matrix weights = about(layer.name, [&] {
    const Matrix real = is_quantized(*layer.source) ? Matrix(dequantize(*layer.source)) : *layer.source;
    const Matrix source = layer.pruned_to ? prune(real, {.sparsity = *layer.pruned_to}) : real;
    return with_values(source, dtype, layer.only_mask);
  });
  if (weights.rows() != layer.m || weights.columns() != layer.k) weights = repeated(weights, layer.m, layer.k);
  if (layer.pattern) weights = prune(weights, *layer.pattern);
  const auto* dense = std::get_if<DenseForm>(&weights.form());
  return dense != nullptr && device.is_cuda() ? Matrix(copy_to(dense->values, device)) : weights;
}

}  // namespace sievemm::bench
