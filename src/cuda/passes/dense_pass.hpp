// For the kernels that pass once over a dense matrix: see cuda/device/passes/pattern_arguments.hpp.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/element.hpp"
#include "cuda/device/passes/pattern_arguments.hpp"
#include "cuda/jit/kernel.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm::gpu {

/// The name of a kernel template's instance for the word that holds an element.
std::string instance(std::string_view kernel, DType dtype);

kernels::CutMatrix cut(const TensorView& matrix, Pattern pattern, int piece_rows, int piece_columns);

/// A thread for each item, up to a grid that fills the GPU a few times over.
LaunchShape threads_for(std::int64_t items, Device device);

/// Calls visit(the bits that make an element nonzero), as an integer of the elements' size.
template <class Visit>
auto with_nonzero_bits(DType dtype, Visit visit) {
  const std::uint64_t bits = element_format(dtype).nonzero_bits();
  if (bit_width(dtype) == 8) return visit(static_cast<kernels::u8>(bits));
  if (bit_width(dtype) == 16) return visit(static_cast<kernels::u16>(bits));
  return visit(static_cast<kernels::u32>(bits));
}

/// Has `launch` queue a kernel that fills in a zeroed Census, and waits for the result.
kernels::Census take_census(Device device, Stream stream, const std::function<void(void* census)>& launch);

}  // namespace sievemm::gpu
