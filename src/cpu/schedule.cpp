#include "cpu/schedule.hpp"

#include <algorithm>

namespace sievemm::cpu_backend {
namespace {

// Work is counted in bytes of weights: what a core could read from memory in the same time.
constexpr double kBytesPerColumnAndToken = 8;
constexpr double kBytesPerThread = 128 << 10;
/// Storing a panel's sums takes as long as multiplying this many columns.
constexpr std::int64_t kEpilogueColumns = 16;

double work_before(const Panels& w, std::int64_t tokens, std::int64_t panel) {
  const auto columns = static_cast<double>(panel * (w.columns + kEpilogueColumns));
  return static_cast<double>(w.bytes_before(panel)) + kBytesPerColumnAndToken * columns * static_cast<double>(tokens);
}

std::int64_t first_panel(const Panels& w, std::int64_t tokens, std::int64_t index, std::int64_t shares) {
  if (index == shares) return w.count();
  const double target = work_before(w, tokens, w.count()) * static_cast<double>(index) / static_cast<double>(shares);
  const auto is_before = [&](const std::int64_t& start) {
    return work_before(w, tokens, &start - w.starts.data()) < target;
  };
  return std::partition_point(w.starts.begin(), w.starts.end() - 1, is_before) - w.starts.begin();
}

}  // namespace

int useful_threads(const Panels& w, std::int64_t tokens, int most) {
  return static_cast<int>(std::clamp<double>(work_before(w, tokens, w.count()) / kBytesPerThread, 1, most));
}

Range panel_share(const Panels& w, std::int64_t tokens, std::int64_t index, std::int64_t shares) {
  return {first_panel(w, tokens, index, shares), first_panel(w, tokens, index + 1, shares)};
}

}  // namespace sievemm::cpu_backend
