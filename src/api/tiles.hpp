#pragma once

#include "sievemm/tiles.hpp"

namespace sievemm {

/// The query with the architecture that a device plans for. The CPU has no tiles, but lets none pass that would fail on
/// Hopper, so that a mistake shows on the machine where it is made.
TileQuery on_device(TileQuery query, Device device);

/// check_tiles() for a product on this device. A layout that only the CPU has in the type counts as dense, and a
/// quantised W's X of f32 as bf16.
TileCheck check_tiles_on(Device device, TileQuery query, PlanOptions options);

}  // namespace sievemm
