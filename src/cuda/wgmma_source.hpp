#pragma once

#include <string>
#include <string_view>

#include "sievemm/dtype.hpp"

namespace sievemm::gpu {

/// The name of an element type in device code.
std::string_view device_type(DType dtype);

/// Device code that defines ptx::Wgmma for one type and width.
std::string wgmma_source(DType dtype, int tokens);

}  // namespace sievemm::gpu
