// A .hpp that a .cuh includes is shared by the host and the device, so it includes no standard header.
#pragma once

namespace sievemm::kernels {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long;
using i64 = long;

static_assert(sizeof(i64) == 8 && sizeof(u64) == 8);

constexpr int kWarpThreads = 32;
constexpr int kWarpgroupThreads = 128;
constexpr int kWarpgroupWarps = kWarpgroupThreads / kWarpThreads;

/// Of W, in one wgmma.
constexpr int kWarpgroupRows = 64;
/// TMA's widest swizzle. Operands come in swizzle atoms, or atoms for short: boxes that are this long along k.
constexpr int kSwizzleBytes = 128;

/// Of each thread, for the 2:4 metadata of its warpgroup's 64 rows in one atom.
constexpr int metadata_words(int element_bytes) { return element_bytes == 1 ? 2 : 1; }

}  // namespace sievemm::kernels
