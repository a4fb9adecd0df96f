#pragma once

#include "cuda/device/passes/draw.hpp"

namespace sievemm::kernels {

__global__ void draw_elements(const Draw draw) {
  const long long step = 1LL * gridDim.x * blockDim.x;
  for (long long index = 1LL * blockIdx.x * blockDim.x + threadIdx.x; index < draw.count; index += step) {
    draw_element(draw, index);
  }
}

}  // namespace sievemm::kernels
