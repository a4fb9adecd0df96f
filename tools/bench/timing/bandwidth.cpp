#include "bench/timing/bandwidth.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "core/allocation.hpp"
#include "core/parallel.hpp"

namespace sievemm::bench {
namespace {

constexpr std::int64_t kLine = 64;
constexpr std::int64_t kPage = 4096;

/// Loads a byte of each cache line, as wider loads bring no more of them. The streams together have more lines in
/// flight than one has.
template <int kStreams, std::int64_t kPrefetchAhead>
void read_lines(const char* memory, int threads) {
  // The odd line keeps the streams out of each other's cache sets.
  constexpr std::int64_t kLength = kColdBytes / kStreams;
  constexpr std::int64_t kPitch = kLength + kLine;
  static_assert(kStreams * kLine + kPrefetchAhead <= 2 * kPage);
#pragma omp parallel for num_threads(team(threads))
  for (std::int64_t place = 0; place < kLength; place += kLine) {
#pragma GCC unroll 16
    for (int stream = 0; stream < kStreams; ++stream) {
      const char* line = memory + stream * kPitch + place;
      if constexpr (kPrefetchAhead > 0) __builtin_prefetch(line + kPrefetchAhead);
      [[maybe_unused]] const char byte = *static_cast<const volatile char*>(line);
    }
  }
}

/// Which is the fastest depends on the processor.
constexpr std::array kWays{read_lines<2, kPage>, read_lines<8, 0>, read_lines<4, kPage / 4>, read_lines<16, 0>};

}  // namespace

BandwidthProbe::BandwidthProbe(int threads)
    : threads_(threads), memory_(uninitialized(DType::u8, {kColdBytes + 2 * kPage})), microseconds_(kWays.size()) {
  // Pages that were never written are all one page of zeros, which stays in the cache.
#pragma omp parallel for num_threads(team(threads))
  for (std::int64_t first = 0; first < memory_.shape[0]; first += kPage)
    std::memset(memory_.as<char>() + first, 1, kPage);
  while (reads_ < 2 * kWays.size()) read();
}

void BandwidthProbe::read() {
  const std::size_t way = reads_++ % kWays.size();
  const auto start = std::chrono::steady_clock::now();
  kWays[way](memory_.as<char>(), threads_);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  microseconds_[way].push_back(time.count());
}

MemoryFloor BandwidthProbe::floor() const {
  const auto speed = [](double us) { return 1e6 * kColdBytes / us; };
  MemoryFloor floor;
  for (const std::vector<double>& times : microseconds_) {
    floor.bytes_per_second = std::max(floor.bytes_per_second, speed(std::ranges::min(times)));
    floor.median_bytes_per_second = std::max(floor.median_bytes_per_second, speed(timing_of(times, 1).us));
  }
  return floor;
}

}  // namespace sievemm::bench
