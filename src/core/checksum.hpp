#pragma once

#include <cstddef>
#include <cstdint>

namespace sievemm {

/// XXH3, 64 bits, seed 0. Stored files hold it, so it can never change.
std::uint64_t checksum(const void* data, std::size_t bytes);

}  // namespace sievemm
