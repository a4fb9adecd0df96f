// Vector operations for any processor, in the compiler's own 128-bit vectors: NEON on Arm, SSE2 on x86.
#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#define SIEVEMM_TARGET
#include "cpu/kernels/kernel_loops.hpp"

namespace sievemm::cpu_backend {
namespace {

/// What a mask of 4 lanes means. Not every processor has instructions that work it out.
struct alignas(32) Expansion {
  std::array<std::uint32_t, 4> keep;   ///< all ones in a set lane
  std::array<std::uint8_t, 4> source;  ///< the number of the value that a lane takes
  std::uint8_t count;
};

constexpr auto kExpansions = [] {
  std::array<Expansion, 16> table = {};
  for (unsigned mask = 0; mask < table.size(); ++mask) {
    for (unsigned lane = 0; lane < 4; ++lane) {
      if ((mask >> lane & 1) == 0) continue;
      table[mask].keep[lane] = ~0U;
      table[mask].source[lane] = table[mask].count++;
    }
  }
  return table;
}();

/// The bits of the f32 for each value of an 8-bit type.
template <class Byte>
constexpr auto kWidened = [] {
  std::array<std::uint32_t, 256> table = {};
  for (unsigned bits = 0; bits < table.size(); ++bits) {
    table[bits] = std::bit_cast<std::uint32_t>(widen(static_cast<Byte>(bits)));
  }
  return table;
}();

struct Portable {
  using Vector [[gnu::vector_size(16)]] = float;
  using Bits [[gnu::vector_size(16)]] = std::uint32_t;
  using Words = Bits;
  static constexpr int kLanes = 4;
#ifdef __aarch64__
  static constexpr int kSumVectors = 24;
#else
  static constexpr int kSumVectors = 12;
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

  static std::int64_t count(unsigned mask) { return kExpansions[mask].count; }

  static Vector gather(const float* from, const std::uint16_t* places) {
    return Vector{from[places[0]], from[places[1]], from[places[2]], from[places[3]]};
  }

  static Vector int4(Words words, int nibble) {
    using Signed [[gnu::vector_size(16)]] = std::int32_t;
    return __builtin_convertvector(reinterpret_cast<Signed>(words >> 4 * nibble & 0xf) - 8, Vector);
  }

  static Vector look_up(const float* table, Words words) {
    return Vector{table[words[0] % 16], table[words[1] % 16], table[words[2] % 16], table[words[3] % 16]};
  }

  template <class Element>
  static Vector expand(unsigned mask, const Element* values) {
    const Expansion& expansion = kExpansions[mask];
    const auto lane = [&](int index) { return bits_of(values[expansion.source[index]]); };
    return widen_lanes(Bits{lane(0), lane(1), lane(2), lane(3)} & std::bit_cast<Bits>(expansion.keep), Element{});
  }

  static Vector widen(const auto* values) { return expand(0xf, values); }

 private:
  /// A 16-bit value stays as it is, for widen_lanes(); the others become f32.
  template <class Element>
  static std::uint32_t bits_of(Element value) {
    if constexpr (sizeof value == 1) {
      return kWidened<Element>[static_cast<std::uint8_t>(value)];
    } else if constexpr (sizeof value == 2) {
      return static_cast<std::uint32_t>(value);
    } else {
      return std::bit_cast<std::uint32_t>(value);
    }
  }

  static Vector widen_lanes(Bits bits, auto) { return std::bit_cast<Vector>(bits); }
  static Vector widen_lanes(Bits bits, BF16) { return std::bit_cast<Vector>(bits << f32_bits::kFractionOverBF16); }

  static Vector widen_lanes(Bits bits, F16) {
#ifdef __aarch64__
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(bits)));
#else
    using namespace f32_bits;
    using Integers [[gnu::vector_size(16)]] = std::int32_t;
    const auto magnitude = std::bit_cast<Integers>(bits & 0x7fff);
    const Bits rebiased = ((bits & 0x7fff) << kFractionOverF16) + kBiasOverF16;
    const Bits normal = magnitude >= 0x7c00 ? rebiased + kBiasOverF16 : rebiased;
    const auto subnormal = std::bit_cast<Bits>(__builtin_convertvector(magnitude, Vector) * 0x1p-24F);
    return std::bit_cast<Vector>((bits << 16 & kSign) | (magnitude < 0x400 ? subnormal : normal));
#endif
  }
};

}  // namespace

InstructionSet portable() { return {.name = "portable", .available = true, .kernels = micro_kernels<Portable>}; }

}  // namespace sievemm::cpu_backend
