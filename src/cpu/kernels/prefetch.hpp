#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace sievemm::cpu_backend {

constexpr std::size_t kCacheLine = 64;
/// How far ahead W is requested. Hardware prefetchers stop at the end of a page.
constexpr std::size_t kLookAhead = 4096;
constexpr std::size_t kMaskLookAhead = 1024;

enum class Cache : std::uint8_t { l1 = 3, l2 = 2 };

/// The address may lie outside every object, so it is formed as an integer.
template <Cache kInto = Cache::l1>
[[gnu::always_inline]] inline void prefetch(const void* base, std::size_t offset) {
  __builtin_prefetch(std::bit_cast<const void*>(std::bit_cast<std::uintptr_t>(base) + offset), /*rw=*/0,
                     static_cast<int>(kInto));
}

}  // namespace sievemm::cpu_backend
