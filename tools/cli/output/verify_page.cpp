#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "cli/output/verify_report.hpp"
#include "html/render.hpp"

namespace sievemm::cli {
namespace {

/// Its place in the legend.
std::size_t shade_of(const ErrorMap::Cell& cell) {
  if (cell.has_stray) return 6;
  if (cell.verdict != Verdict::ok) return cell.verdict == Verdict::wrong ? 5 : 4;
  return std::ranges::count_if(std::array{0.0, 0.1, 0.5}, [&](double level) { return cell.share_of_usual > level; });
}

Json map_extent(std::int64_t first, std::int64_t end) {
  return {{"first", first}, {"last", end - 1}, {"count", end - first}};
}

/// One rectangle for each run of cells of one shade, in units of elements.
Json map_values(const ErrorMap& map) {
  if (map.cells.empty()) return {};
  const auto shade = [](auto colour, auto meaning) { return Json{{"colour", colour}, {"meaning", meaning}}; };
  const Json shades = {shade("var(--shade)", "no error"),   shade("#c6dbef", "ok: under 10%"),
                       shade("#8fbbdc", "ok: under 50%"),   shade("#5b97c9", "ok: up to 100%"),
                       shade("#f5b82e", "suspect"),         shade("#c81e2b", "wrong"),
                       shade("#4b1466", "stray NaN or Inf")};
  Json runs;
  for (std::int64_t top = 0; const std::vector<ErrorMap::Cell>& cells : map.cells) {
    for (std::int64_t first = 0, end = 0; first < std::ssize(cells); first = end) {
      while (end < std::ssize(cells) && shade_of(cells[end]) == shade_of(cells[first])) ++end;
      runs.push_back({{"rows", map_extent(first * map.cell_rows, std::min(map.rows, end * map.cell_rows))},
                      {"tokens", map_extent(top, std::min(map.tokens, top + map.cell_tokens))},
                      {"shade", shades.at(shade_of(cells[first]))}});
    }
    top += map.cell_tokens;
  }
  return {{"rows", map_extent(0, map.rows)},
          {"tokens", map_extent(0, map.tokens)},
          {"cell_rows", map.cell_rows},
          {"cell_tokens", map.cell_tokens},
          {"runs", runs},
          {"shades", shades},
          {"height", std::clamp<std::size_t>(8 * map.cells.size(), 96, 384)}};
}

Json figure_values(const std::vector<Figure>& figures) {
  Json values;
  for (const Figure& figure : figures) values.push_back({{"label", figure.label}, {"text", figure.text}});
  return values;
}

}  // namespace

std::string to_html(const Findings& findings) {
  Json page = {{"spec", findings.results.front().spec}, {"operands", findings.operands}};
  page["device"] = name(findings.device);
  if (findings.difference) {
    page["difference"] = {{"conclusion", conclusion_of(findings)},
                          {"figures", figure_values(figures_of(*findings.difference, findings.rule))}};
  }
  for (const ExaminedFile& result : findings.results) {
    page["results"].push_back({{"level", findings.difference ? 2 : 1},
                               {"spec", result.spec},
                               {"verdict", name(result.verification.verdict)},
                               {"explanation", result.verification.explanation},
                               {"diagnosis", result.diagnosis ? Json(result.diagnosis->explanation) : Json()},
                               {"map", map_values(result.map)},
                               {"figures", figure_values(figures_of(result, findings.rule))}});
  }
  return html::render("verify.html", page);
}

}  // namespace sievemm::cli
