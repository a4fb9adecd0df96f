#include "bench/timing/compute_peak.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "bench/timing/clocks.hpp"
#include "core/parallel.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::bench {
namespace {

/// Operations of one multiprocessor in one cycle.
struct Architecture {
  int compute_capability;
  int f32;
  int tensor_f16;
};

constexpr std::array<Architecture, 4> kArchitectures{
    {{80, 128, 2048}, {86, 256, 1024}, {89, 256, 1024}, {90, 256, 4096}}};

ComputePeak gpu_peak(Device device) {
  const GpuInfo& gpu = gpu::properties(device);
  const auto* known = std::ranges::find(kArchitectures, gpu.compute_capability, &Architecture::compute_capability);
  if (known == kArchitectures.end()) return {};
  const double cycles = gpu.multiprocessors * peak_hertz(device);
  return {cycles * known->f32, cycles * known->tensor_f16, gpu.compute_capability >= 89};
}

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

/// Runs enough independent chains of multiply-adds to fill the pipelines, and returns the count of operations.
template <class Vector>
[[gnu::always_inline]] inline double multiply_and_add() {
  constexpr int kLanes = sizeof(Vector) / sizeof(float);
  constexpr int kChains = 12;
  constexpr int kSteps = 1 << 16;
  volatile float unknown = 0.5F;
  const Vector factor = Vector{} + unknown;
  Vector sums[kChains];  // NOLINT(modernize-avoid-c-arrays): a template would drop the vector's size
#pragma GCC unroll 12
  for (Vector& sum : sums) sum = Vector{} + unknown;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
#pragma GCC unroll 12
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < kLanes; ++lane) unknown = sum[lane];
  }
  return 2.0 * kLanes * kChains * kSteps;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double with_avx512() { return multiply_and_add<Floats16>(); }
[[gnu::target("avx2,fma")]] double with_avx2() { return multiply_and_add<Floats8>(); }
#endif

double with_widest_vectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return with_avx512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return with_avx2();
#endif
  return multiply_and_add<Floats4>();
}

/// Each thread's best of many short passes, so that other work on the machine does not count.
ComputePeak cpu_peak(int threads) {
  constexpr int kPasses = 50;
  double best = 0;
#pragma omp parallel num_threads(team(threads)) reduction(+ : best)
  for (int pass = 0; pass < kPasses; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    const double operations = with_widest_vectors();
    best = std::max(best, operations / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return {.f32 = best};
}

}  // namespace

double ComputePeak::per_second(const Types& types) const {
  if (tensor_f16 == 0) return f32;
  if (types.operands == DType::f32) return types.precision == Precision::tf32 ? tensor_f16 / 2 : f32;
  return types.operands == DType::s8 || (is_fp8(types.operands) && has_fp8) ? 2 * tensor_f16 : tensor_f16;
}

ComputePeak compute_peak(Device device, int threads) { return device.is_cuda() ? gpu_peak(device) : cpu_peak(threads); }

}  // namespace sievemm::bench
