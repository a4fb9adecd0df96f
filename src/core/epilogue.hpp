// The arithmetic between a finished sum and Y, for the CPU and every kernel. It is all f32, and the caller rounds the
// result once. A NaN stays one through every step.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>  // NOLINT(modernize-deprecated-headers): NVRTC has these functions in the global namespace only
#endif

namespace sievemm::epilogue {

/// sievemm::Activation, whose header the device can't read, then one that only a layer of experts has, and
/// cuSPARSELt's ReLU, which only a GPU has.
enum class Curve : unsigned char { none, relu, gelu, gelu_tanh, silu, clamped_swiglu, bounded_relu };

/// One number, or a value for each row or token.
struct Vector {
  const float* values = nullptr;
  long stride = 0;
  long matrix_stride = 0;  ///< to the values for the next matrix of a batch
  float number = 1;

  float at(long index, long matrix = 0) const {
    return values != nullptr ? values[matrix * matrix_stride + index * stride] : number;
  }
};

/// x times the logistic function of `argument`.
inline float times_logistic(float x, float argument) {
#ifdef __CUDACC_RTC__
  return __fdividef(x, 1 + __expf(-argument));
#else
  return x / (1 + expf(-argument));
#endif
}

inline float clamp(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
}

inline float bounded_relu(float x, float threshold, float bound) {
  if (x <= threshold) return 0;
  return x > bound ? bound : x;
}

/// What Curve::clamped_swiglu makes of a gate and of its up.
struct Swiglu {
  float limit = 0;
  float alpha = 0;
  float up_shift = 0;

  float gate(float x) const {
    const float limited = x > limit ? limit : x;
    return times_logistic(limited, alpha * limited);
  }
  float up(float x) const { return clamp(x, -limit, limit) + up_shift; }
};

struct Terms {
  Vector alpha;
  Vector w_scale;
  Vector x_scale;
  Vector beta = {.number = 0};
  Vector out_scale;
  Curve activation = Curve::none;
  bool gated = false;  ///< an even row's activation is multiplied by the next row, and the two leave one result
  bool clamps = false;
  float low = 0;  ///< of the clamp, or of Curve::bounded_relu
  float high = 0;
  Swiglu swiglu = {};

  float row_scale(long row, long matrix = 0) const { return alpha.at(0) * w_scale.at(row, matrix); }
};

inline float scale_and_shift(float sum, float token_scale, float row_scale, float bias) {
  return fmaf(sum * token_scale, row_scale, bias);
}

/// Where beta is 0, C may hold anything.
inline float add_c(float value, float beta, float c) { return beta != 0 ? fmaf(beta, c, value) : value; }

template <Curve kActivation>
float activate(float x) {
  constexpr float kRootOfHalf = 0.70710678F;
  constexpr float kRootOfEightOverPi = 1.59576912F;
  if constexpr (kActivation == Curve::relu) return x < 0 ? 0 : x;
  if constexpr (kActivation == Curve::gelu) return 0.5F * x * (1 + erff(x * kRootOfHalf));
  if constexpr (kActivation == Curve::gelu_tanh)
    return times_logistic(x, kRootOfEightOverPi * x * fmaf(0.044715F * x, x, 1));
  if constexpr (kActivation == Curve::silu) return times_logistic(x, x);
  return x;
}

/// Calls apply(function) with the activation, if there is one of a single value, so that a loop over values has no
/// choice inside.
template <class Apply>
void with_activation(Curve activation, Apply apply) {
  switch (activation) {
    case Curve::none:
    case Curve::clamped_swiglu:
    case Curve::bounded_relu: return;
    case Curve::relu: return apply([](float x) { return activate<Curve::relu>(x); });
    case Curve::gelu: return apply([](float x) { return activate<Curve::gelu>(x); });
    case Curve::gelu_tanh: return apply([](float x) { return activate<Curve::gelu_tanh>(x); });
    case Curve::silu: return apply([](float x) { return activate<Curve::silu>(x); });
  }
}

}  // namespace sievemm::epilogue
