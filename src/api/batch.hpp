#pragma once

#include <cstdint>

namespace sievemm {

/// An empty tensor of any batch size takes no memory, but its matrices do.
inline constexpr std::int64_t kMaxBatch = 1 << 20;

}  // namespace sievemm
