// Vector operations for any processor, in the compiler's own 128-bit vectors: NEON on Arm, SSE2 on x86.
#include <cmath>
#include <cstdint>
#include <cstring>

#define SIEVEMM_TARGET
#include "cpu/kernel_loops.hpp"

namespace sievemm::cpu_backend {
namespace {

struct Portable {
  using Vector [[gnu::vector_size(16)]] = float;
  using Bits [[gnu::vector_size(16)]] = std::uint32_t;
  static constexpr int kLanes = 4;
#ifdef __aarch64__
  static constexpr int kTileTokens = 3;  // 24 sums of the 32 registers
#else
  static constexpr int kTileTokens = 1;
#endif
#if defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  static constexpr bool kFused = true;
#else
  static constexpr bool kFused = false;
#endif

  static Vector load(const float* from) {
    Vector value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }
  static void store(float* to, Vector value) { std::memcpy(to, &value, sizeof value); }
  static Vector broadcast(float value) { return Vector{value, value, value, value}; }

  static Vector multiply_add(Vector a, Vector b, Vector sum) {
    if constexpr (kFused) {
      for (int lane = 0; lane < kLanes; ++lane) sum[lane] = std::fma(a[lane], b[lane], sum[lane]);
      return sum;
    } else {
      return a * b + sum;
    }
  }

  /// From a table of 16 nibbles, as not every processor has an instruction for it.
  static constexpr std::int64_t count(unsigned mask) { return 0x4332'3221'3221'2110 >> (4 * mask) & 0xf; }

  template <class Element>
  static Vector expand(unsigned mask, const Element* values) {
    const Vector spread = {widen(values[0]), widen(values[mask & 1]), widen(values[count(mask & 3)]),
                           widen(values[count(mask & 7)])};
    return (mask & Bits{1, 2, 4, 8}) != 0 ? spread : Vector{};
  }
};

}  // namespace

InstructionSet portable() { return {.name = "portable", .available = true, .kernels = micro_kernels<Portable>}; }

}  // namespace sievemm::cpu_backend
