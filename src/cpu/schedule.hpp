// Which method runs a product, and how threads share it. Each element of Y belongs to one task, so no sum depends on
// the sharing.
#pragma once

#include <cstdint>
#include <string_view>

#include "cpu/bitmap/panels.hpp"
#include "cpu/operands.hpp"

namespace sievemm::cpu_backend {

/// Spare tasks let the other threads make up for a slow or interrupted one.
constexpr std::int64_t kTasksPerThread = 8;

/// The ways to multiply by panels. docs/internals/cpu.md describes them.
enum class Method : std::uint8_t { stream, panel, skip };

std::string_view name(Method method);

Method fastest_method(const Panels& w, std::int64_t tokens, const MicroKernels& kernels);

/// The size of equal pieces, of at most `most` and in whole `step`s, that make up `total`. A short last piece would
/// cost a pass over W for a few tokens.
std::int64_t even_piece(std::int64_t total, std::int64_t most, std::int64_t step = 1);

/// How many threads, up to `most`, have enough to do to repay waking them.
int useful_threads(const Panels& w, std::int64_t tokens, int most);

/// Share number `index` of `shares` runs of panels that take about equally long.
Range panel_share(const Panels& w, std::int64_t tokens, std::int64_t index, std::int64_t shares);

}  // namespace sievemm::cpu_backend
