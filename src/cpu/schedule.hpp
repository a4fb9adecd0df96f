// How threads share a product. Each element of Y belongs to one task, so no sum depends on the sharing.
#pragma once

#include <cstdint>

#include "cpu/operands.hpp"
#include "cpu/panels.hpp"

namespace sievemm::cpu_backend {

/// How many threads, up to `most`, have enough to do to repay waking them.
int useful_threads(const Panels& w, std::int64_t tokens, int most);

/// Share number `index` of `shares` runs of panels that take about equally long.
Range panel_share(const Panels& w, std::int64_t tokens, std::int64_t index, std::int64_t shares);

}  // namespace sievemm::cpu_backend
