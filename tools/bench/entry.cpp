#include "bench/entry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <new>
#include <tuple>

#include "sievemm/error.hpp"

namespace sievemm::bench {
namespace {

Row chained_row(std::span<const Entry> parts) {
  Row row = parts.front().row;
  row.operation = Operation::model;
  row.problem.m = row.problem.k = row.weight_bytes = row.bytes = 0;
  row.flops = 0;
  row.kernel.clear();
  for (const Entry& part : parts) {
    const std::string shape = to_string({part.row.problem.m, part.row.problem.k});
    row.kernel += fmt::format("{}{}: {}", row.kernel.empty() ? "" : "; ", shape, part.row.kernel);
    row.weight_bytes += part.row.weight_bytes;
    row.bytes += part.row.bytes;
    row.flops += part.row.flops;
    if (part.contenders.empty()) row.why_not_run = fmt::format("{}: {}", shape, part.row.why_not_run);
  }
  return row;
}

/// Each part is smaller than the whole, so it has at least as many copies as `rotation` asks for.
Contender chained_contender(std::span<const Entry> parts, std::size_t which, Rotation rotation) {
  std::vector<Contender> links;
  std::vector<Tensor> outputs;
  for (const Entry& part : parts) {
    const Contender& link = links.emplace_back(part.contenders.at(which));
    outputs.insert(outputs.end(), link.outputs.begin(), link.outputs.end());
  }
  const auto launch = [links](std::int64_t copy, Stream stream) {
    for (const Contender& link : links) link.launch(copy, stream);
  };
  return {launch, rotation, outputs};
}

void settle(Entry& entry, std::span<const Timing> times) {
  if (entry.contenders.empty()) return;
  const Judgement judgement = entry.judge();
  entry.row.verification = judgement.verification;
  entry.row.problem.types.precision = judgement.precision;
  entry.row.cutlass_failures = judgement.cutlass_failures;
  if (!entry.row.verified()) return;
  entry.row.us = times[0].us;
  entry.row.sampling = times[0].sampling;
  if (times.size() > 1) entry.row.us_serial = times[1].us;
}

}  // namespace

Judgement worse(const Judgement& one, const Judgement& other) {
  const auto rank = [](const Verification& result) { return std::tuple(result.verdict, result.max_error); };
  return {rank(one.verification) < rank(other.verification) ? other.verification : one.verification,
          std::max(one.precision, other.precision), std::max(one.cutlass_failures, other.cutlass_failures)};
}

Entry chain(std::vector<Entry> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  Entry whole{chained_row(parts)};
  if (!whole.row.why_not_run.empty()) return whole;
  for (std::size_t which = 0; which < parts.front().contenders.size(); ++which) {
    whole.contenders.push_back(chained_contender(parts, which, Rotation(whole.row.weight_bytes)));
  }
  whole.judge = [parts = std::move(parts)] {
    Judgement judgement = parts.front().judge();
    for (const Entry& part : std::span(parts).subspan(1)) judgement = worse(judgement, part.judge());
    return judgement;
  };
  return whole;
}

void race(std::span<Entry> entries, Timer& timer, int turns) {
  std::vector<Contender> contenders;
  for (const Entry& entry : entries) {
    contenders.insert(contenders.end(), entry.contenders.begin(), entry.contenders.end());
  }
  const std::vector<Timing> times = timer.take_turns(contenders, turns);
  std::size_t first = 0;
  for (Entry& entry : entries) {
    settle(entry, std::span(times).subspan(first, entry.contenders.size()));
    first += entry.contenders.size();
  }
}

void race_or_drop(std::span<Entry> entries, Timer& timer, int turns) {
  Entry all;
  if (attempt(all, [&] { race(entries, timer, turns); })) return;
  for (Entry& entry : entries) {
    if (!entry.contenders.empty()) attempt(entry, [&] { race({&entry, 1}, timer, 1); });
  }
  if (attempt(all, [&] { race(entries, timer, turns); })) return;
  // None is at fault by itself, so none has a time that can be trusted.
  for (Entry& entry : entries) {
    if (!entry.contenders.empty()) attempt(entry, [&] { std::rethrow_exception(all.row.failure); });
  }
}

bool attempt(Entry& entry, const std::function<void()>& work) {
  Row& row = entry.row;
  try {
    work();
    return true;
  } catch (const Error& error) {
    row.why_not_run = error.what();
    row.failure = std::current_exception();
  } catch (const std::bad_alloc&) {
    row.why_not_run = "Out of memory.";
    row.failure = std::current_exception();
  }
  entry.contenders.clear();
  row.verification.reset();
  row.us = row.us_serial = std::nullopt;
  return false;
}

}  // namespace sievemm::bench
