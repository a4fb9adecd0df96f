#include "cli/output/tiles_text.hpp"

#include <fmt/core.h>

#include "cli/output/table.hpp"
#include "cuda/plan/nearest.hpp"

namespace sievemm::cli {
namespace {

using plan::spelled;

std::string counted(int count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// "2 x 4 x 1 = 8 warps of 64x32x32".
std::string division(TileShape whole, TileShape part, std::string_view noun) {
  const TileShape times{whole.m / part.m, whole.n / part.n, whole.k / part.k};
  return fmt::format("{} x {} x {} = {} of {}", times.m, times.n, times.k, counted(times.m * times.n * times.k, noun),
                     spelled(part));
}

const char* kernel_name(const Tile& tile) {
  if (tile.warp) return "warp";
  return tile.in_cluster ? "Hopper, cluster" : "Hopper";
}

std::string explain(const Tile& tile) {
  const TileResources& takes = tile.resources;
  const TileShape part = tile.warp ? *tile.warp : tile.warpgroup.value();
  const char* noun = tile.warp ? "warp" : "warpgroup";
  std::string title = tile.warp ? "the sm80 kernel" : "the sm90 kernel";
  if (tile.in_cluster) title += ", with k split in a cluster";
  Table table({{"ok"}, {fmt::format("{} runs on {}", spelled(tile.block), title)}});
  table.add_row({"block", division(tile.block, part, noun) + (tile.warp ? "" : ", and one more that loads")});
  table.add_row({noun, division(part, tile.instruction, "instruction") + " a k-tile"});
  table.add_row({"registers", fmt::format("{}{} a thread", tile.warp ? "about " : "", takes.registers)});
  table.add_row({"shared memory", fmt::format("{} with {} stages", format_bytes(takes.shared_bytes), tile.stages)});
  table.add_row({"occupancy", fmt::format("{}: {} of {} on an SM", format_percent(takes.occupancy),
                                          counted(takes.blocks_per_sm, "block"), counted(takes.warps, "warp"))});
  for (const std::string& warning : tile.warnings) table.add_row({"warning", warning});
  return table.text();
}

}  // namespace

std::string tile_table(std::span<const Tile> tiles) {
  Table table({{"kernel"},
               {"block", Align::right},
               {"warp", Align::right},
               {"instruction", Align::right},
               {"stages", Align::right},
               {"warps", Align::right},
               {"registers", Align::right},
               {"shared memory", Align::right},
               {"blocks/SM", Align::right},
               {"occupancy", Align::right},
               {""}});
  for (const Tile& tile : tiles) {
    const TileResources& takes = tile.resources;
    std::string remarks = tile.is_default ? "*" : "";
    for (const std::string& warning : tile.warnings)
      remarks += fmt::format("{}warning: {}", remarks.empty() ? "" : "; ", warning);
    table.add_row({kernel_name(tile), spelled(tile.block), tile.warp ? spelled(*tile.warp) : "-",
                   spelled(tile.instruction), std::to_string(tile.stages), std::to_string(takes.warps),
                   std::to_string(takes.registers), format_bytes(takes.shared_bytes),
                   std::to_string(takes.blocks_per_sm), format_percent(takes.occupancy), remarks});
  }
  return table.text();
}

std::string explanation(std::span<const Tile> tiles) {
  std::string text;
  for (const Tile& tile : tiles) text.append(text.empty() ? "" : "\n").append(explain(tile));
  return text;
}

std::string refusal_text(const TileCheck& check) {
  const Tile& tile = check.tiles.front();
  std::string text = fmt::format("The block {}", spelled(tile.block));
  if (tile.warp)
    text += fmt::format(" in warps of {} and instructions of {}", spelled(*tile.warp), spelled(tile.instruction));
  text += fmt::format(" is refused: {}.\n\nThe nearest that work:\n", tile.reason);
  for (const PlanOptions& options : check.nearest) text += fmt::format("  {}\n", plan::as_flags(options));
  return text;
}

}  // namespace sievemm::cli
