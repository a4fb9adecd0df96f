// What `tiles` prints. Each text brings its own line ends.
#pragma once

#include <span>
#include <string>

#include "sievemm/tiles.hpp"

namespace sievemm::cli {

/// A row for each of some tiles that are ok.
std::string tile_table(std::span<const Tile> tiles);

/// For tiles that are ok: how the block, warp and instruction of each divide each other, and what it takes.
std::string explanation(std::span<const Tile> tiles);

/// The rule that is broken, and the nearest shapes that work.
std::string refusal_text(const TileCheck& check);

}  // namespace sievemm::cli
