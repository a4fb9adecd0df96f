#pragma once

#include "cuda/device/passes/grid.cuh"

namespace sievemm::kernels {

/// From a byte for each element to elements of 4 or 6 bits. A thread makes a whole byte, which two elements fill.
__global__ void narrow_elements(const u8* elements, i64 count, int bits, u8* result) {
  for (i64 byte = thread_in_grid(); byte * 8 < count * bits; byte += threads_in_grid()) {
    const i64 first = byte * 8 / bits;
    const u32 pair = elements[first] | (first + 1 < count ? elements[first + 1] << bits : 0);
    result[byte] = static_cast<u8>(pair >> (byte * 8 - first * bits));
  }
}

}  // namespace sievemm::kernels
