// Mistakes in the epilogue.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "verify/diagnosis/causes.hpp"

namespace sievemm::verifier {
namespace {

struct Misuse {
  Cause cause;
  std::string_view explanation;
  Hypothesis hypothesis;
};

std::vector<Misuse> misuses() {
  return {{Cause::missing_term, "The bias was not added.", [](Facts& f, Spot) { f.affine.bias = 0; }},
          {Cause::missing_term, "beta · C was not added.", [](Facts& f, Spot) { f.affine.beta = f.affine.c = 0; }},
          {Cause::missing_term, "The activation was not applied.", [](Facts& f, Spot) { f.finish.gate = Gate::none; }},
          {Cause::missing_term, "The clamp was not applied.",
           [](Facts& f, Spot) { f.finish.clamp = {-infinity(), infinity()}; }},
          {Cause::missing_scale, "alpha was not applied.", [](Facts& f, Spot) { f.affine.alpha = 1; }},
          {Cause::missing_scale, "w_scale was not applied.", [](Facts& f, Spot) { f.affine.w_scale = 1; }},
          {Cause::missing_scale, "x_scale was not applied.", [](Facts& f, Spot) { f.affine.x_scale = 1; }},
          {Cause::missing_scale, "out_scale was not applied.", [](Facts& f, Spot) { f.finish.out_scale = 1; }},
          {Cause::missing_scale, "C was added without its factor beta.", [](Facts& f, Spot) { f.affine.beta = 1; }},
          {Cause::missing_scale, "Neither w_scale nor x_scale was applied.",
           [](Facts& f, Spot) { f.affine.w_scale = f.affine.x_scale = 1; }},
          {Cause::doubled_term, "The bias was added twice.", [](Facts& f, Spot) { f.affine.bias *= 2; }},
          {Cause::doubled_term, "beta · C was added twice.", [](Facts& f, Spot) { f.affine.beta *= 2; }},
          {Cause::doubled_scale, "alpha was applied twice.", [](Facts& f, Spot) { f.affine.alpha *= f.affine.alpha; }},
          {Cause::doubled_scale, "w_scale was applied twice.",
           [](Facts& f, Spot) { f.affine.w_scale *= f.affine.w_scale; }},
          {Cause::doubled_scale, "x_scale was applied twice.",
           [](Facts& f, Spot) { f.affine.x_scale *= f.affine.x_scale; }},
          {Cause::doubled_scale, "out_scale was applied twice.",
           [](Facts& f, Spot) { f.finish.out_scale *= f.finish.out_scale; }},
          {Cause::misplaced_term, "The bias was subtracted.", [](Facts& f, Spot) { f.affine.bias *= -1; }},
          {Cause::misplaced_term, "The bias was added before the scales, which multiplied it too.",
           [](Facts& f, Spot) { f.affine.bias *= f.affine.scale(); }},
          {Cause::misplaced_term, "C was added before the scales, which multiplied it too.",
           [](Facts& f, Spot) { f.affine.beta *= f.affine.scale(); }}};
}

/// A small change can move a few bad elements into their bounds by chance. A real cause predicts the others better too.
bool comes_nearer(const Evidence& evidence, const Hypothesis& hypothesis) {
  Votes votes;
  for (const auto* spots : {&evidence.sample(), &evidence.bad_sample()}) {
    for (const Spot spot : *spots) {
      Facts facts = evidence.facts(spot);
      const auto miss = [&] { return std::abs(facts.y - facts.format.stored(Output(facts).judge().reference)); };
      const double before = miss();
      hypothesis(facts, spot);
      const double after = miss();
      votes.yes += after < before || (is_nan(before) && !is_nan(after)) ? 1 : 0;
      votes.no += after > before ? 1 : 0;
    }
  }
  return votes.yes > votes.no;
}

bool explains(const Evidence& evidence, const Hypothesis& hypothesis) {
  return evidence.fits(hypothesis) && comes_nearer(evidence, hypothesis);
}

std::optional<Diagnosis> find_misuse(const Evidence& evidence) {
  for (const Misuse& misuse : misuses()) {
    if (explains(evidence, misuse.hypothesis)) return Diagnosis{misuse.cause, std::string(misuse.explanation)};
  }
  return {};
}

/// A kernel that mixes up the axes reads past the end of the shorter vector, so only Y's leading square can tell.
std::optional<Diagnosis> find_wrong_axis(const Evidence& evidence) {
  const Index n = evidence.n();
  const Index side = std::min(n, evidence.m());
  const auto fits = [&](std::initializer_list<double Affine::*> terms) {
    const auto can_tell = [&](Spot spot) {
      return std::ranges::all_of(
          terms, [&](auto term) { return (term == &Affine::x_scale ? spot.row : spot.token % n) < side; });
    };
    const Hypothesis hypothesis = [&](Facts& facts, Spot spot) {
      if (!can_tell(spot)) return;
      const Spot mirror{spot.token / n * n + spot.row % side, spot.token % n % side};
      const Affine there = evidence.operation().at(mirror.token, mirror.row);
      for (const auto term : terms) facts.affine.*term = there.*term;
    };
    const auto holds = [&](Spot spot) {
      Facts facts = evidence.facts(spot);
      hypothesis(facts, spot);
      return !can_tell(spot) || is_ok(facts);
    };
    return std::ranges::any_of(evidence.bad_sample(), can_tell) && evidence.all(holds) &&
           comes_nearer(evidence, hypothesis);
  };
  const auto on_wrong_axis = [](Cause cause, std::string_view what) {
    return Diagnosis{
        cause, fmt::format("{}. To a column-major library Y is [m, n], so its rows are the output features.", what)};
  };
  if (fits({&Affine::bias})) return on_wrong_axis(Cause::bias_axis, "The bias was added by token, not by row of W");
  if (fits({&Affine::w_scale}))
    return on_wrong_axis(Cause::scale_axis, "w_scale was applied by token, not by row of W");
  if (fits({&Affine::x_scale}))
    return on_wrong_axis(Cause::scale_axis, "x_scale was applied by row of W, not by token");
  if (fits({&Affine::w_scale, &Affine::x_scale}))
    return on_wrong_axis(Cause::scale_axis, "w_scale and x_scale changed places");
  return {};
}

/// Each part of a split sum may add it.
std::optional<Diagnosis> find_repeated_bias(const Evidence& evidence) {
  constexpr int kMaxParts = 64;
  for (int times = 3; times <= kMaxParts; ++times) {
    if (!explains(evidence, [&](Facts& facts, Spot) { facts.affine.bias *= times; })) continue;
    return Diagnosis{Cause::doubled_term,
                     fmt::format("The bias was added {} times, perhaps once for each part of a split sum.", times)};
  }
  return {};
}

}  // namespace

std::optional<Diagnosis> find_other_activation(const Evidence& evidence) {
  for (const auto& other :
       {std::pair{Gate::relu, "relu"}, {Gate::gelu, "gelu"}, {Gate::gelu_tanh, "gelu-tanh"}, {Gate::silu, "silu"}}) {
    if (!explains(evidence, [&](Facts& facts, Spot) { facts.finish.gate = other.first; })) continue;
    return Diagnosis{Cause::wrong_activation, fmt::format("The activation that was applied is {}.", other.second)};
  }
  return {};
}

std::optional<Diagnosis> find_misused_term(const Evidence& evidence) {
  if (evidence.operation().is_plain) return {};
  if (std::optional<Diagnosis> found = find_misuse(evidence)) return found;
  if (std::optional<Diagnosis> found = find_repeated_bias(evidence)) return found;
  return find_wrong_axis(evidence);
}

}  // namespace sievemm::verifier
