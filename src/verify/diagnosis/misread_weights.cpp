// The usual mistakes in a kernel that reads quantised weights.
#include <algorithm>
#include <array>

#include "sparsity/quantized/parts.hpp"
#include "verify/diagnosis/causes.hpp"

namespace sievemm::verifier {
namespace {

using NibbleOrder = std::array<Index, 8>;

struct Misreading {
  Cause cause;
  std::string explanation;
  NibbleOrder order = {0, 1, 2, 3, 4, 5, 6, 7};  ///< the code that each of eight columns gets
  std::function<Index(Index column, Index own)> group = [](Index /*column*/, Index own) { return own; };
  std::function<int(int own)> zero_point = [](int own) { return own; };
};

void add_nibble_orders(std::vector<Misreading>& all) {
  const auto add = [&](const char* how, NibbleOrder order) {
    all.push_back({Cause::nibble_order, std::string("The 4-bit codes were read in another order: ") + how, order});
  };
  add("each byte's two halves are exchanged. The even column is in the low one.", {1, 0, 3, 2, 5, 4, 7, 6});
  add("each word's eight were taken from the top. The first column is in the lowest bits.", {7, 6, 5, 4, 3, 2, 1, 0});
  add("each eight as 0, 2, 4, 6, 1, 3, 5, 7. They are stored in the columns' order.", {0, 2, 4, 6, 1, 3, 5, 7});
  add("each eight as 0, 4, 1, 5, 2, 6, 3, 7, which suits only interleaved codes.", {0, 4, 1, 5, 2, 6, 3, 7});
}

void add_groups(const QuantizedParts& parts, std::vector<Misreading>& all) {
  const auto add = [&](const char* how, std::function<Index(Index, Index)> group) {
    all.push_back({.cause = Cause::wrong_group,
                   .explanation = std::string("Weights got the scale of another group: ") + how,
                   .group = std::move(group)});
  };
  const Index size = parts.form().group.columns;
  if (parts.form().group_index)
    add("the index of groups, g_idx, was ignored.", [=](Index column, Index) { return column / size; });
  add("always that of the row's first.", [](Index, Index) { return Index{0}; });
  add("that of the one before their own.", [](Index, Index own) { return own - 1; });
  add("that of the one after their own.", [](Index, Index own) { return own + 1; });
  add("the groups were taken to be twice as long.", [=](Index column, Index) { return column / (2 * size); });
  add("the groups were taken to be half as long.", [=](Index column, Index) { return 2 * column / size; });
}

void add_zero_points(const QuantizedParts& parts, std::vector<Misreading>& all) {
  const auto add = [&](const char* how, std::function<int(int)> zero_point) {
    all.push_back({.cause = Cause::wrong_zero_point, .explanation = how, .zero_point = std::move(zero_point)});
  };
  const int middle = 1 << (description_of(parts.form().format).bits - 1);
  if (parts.form().zero_points) add("The zero points were ignored, as if W were symmetric.", [](int) { return 0; });
  add("Each zero point is 1 too low. GPTQ's files store it so, and a reader must add 1.",
      [](int own) { return own - 1; });
  add("Each zero point is 1 too high, as if it came from a GPTQ file.", [](int own) { return own + 1; });
  add("No zero point was subtracted from the unsigned codes.", [=](int) { return -middle; });
}

std::vector<Misreading> misreadings_of(const QuantizedParts& parts) {
  const FormatDescription& format = description_of(parts.form().format);
  std::vector<Misreading> all;
  if (format.bits == 4) add_nibble_orders(all);
  if (parts.groups_across() > 1) add_groups(parts, all);
  if (format.is_integer()) add_zero_points(parts, all);
  return all;
}

std::vector<Nonzero> misread_row(const QuantizedParts& parts, const Misreading& how, Index row, Index columns) {
  std::vector<Nonzero> weights;
  for (Index column = 0; column < columns; ++column) {
    const Index source = std::min(column / 8 * 8 + how.order[column % 8], columns - 1);
    const Index group = std::clamp<Index>(how.group(column, parts.group_of(row, column)), 0, parts.groups_across() - 1);
    const double value =
        parts.scale(row, group) * (parts.code(row, source) - how.zero_point(parts.zero_point(row, group)));
    if (value != 0) weights.push_back({column, value, std::abs(value)});
  }
  return weights;
}

}  // namespace

std::optional<Diagnosis> find_misread_weights(const Evidence& evidence) {
  if (evidence.inputs().quantized.empty()) return {};
  const std::vector<Spot> trials = trials_of(evidence);
  const QuantizedParts parts(evidence.inputs().quantized[trials.front().token / evidence.n()]);
  for (const Misreading& how : misreadings_of(parts)) {
    const auto explains = [&](Spot spot) {
      return is_ok_with(evidence, spot, misread_row(parts, how, spot.row, evidence.k()),
                        [&](Index column) { return evidence.x().at(spot.token, column); });
    };
    if (std::ranges::all_of(trials, explains)) return Diagnosis{how.cause, how.explanation};
  }
  return {};
}

}  // namespace sievemm::verifier
