// LayoutOps::quantized of the layouts that have one.
#pragma once

#include "cuda/layouts/ops.hpp"

namespace sievemm::gpu {

extern const LayoutOps kQuantizedDenseOps;
extern const LayoutOps kQuantizedTwoOfFourOps;
extern const LayoutOps kQuantizedBitmapOps;

}  // namespace sievemm::gpu
