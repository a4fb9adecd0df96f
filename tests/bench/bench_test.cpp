#include "bench/bench.hpp"

#include <gmock/gmock.h>

#include <cstring>
#include <numeric>
#include <set>

#include "core/fail.hpp"
#include "support/gpu.hpp"

namespace sievemm::bench {
namespace {

using ::testing::HasSubstr;

/// Launches each contender once, and says that contender i took i + 1 microseconds.
class CountingTimer final : public Timer {
 public:
  std::vector<double> take_turns(const std::vector<Contender>& contenders, int /*rounds*/) override {
    ++calls;
    for (const Contender& contender : contenders) {
      std::memset(contender.y.data, kPoison, byte_size(contender.y.dtype, contender.y.size()));
      contender.launch(contender.rotation.copies - 1, nullptr);
    }
    std::vector<double> times(contenders.size());
    std::iota(times.begin(), times.end(), 1);
    return times;
  }
  MemoryFloor memory_floor() const override { return {0, 1e9}; }

  int calls = 0;
};

/// Has an "idle" method that writes nothing, and behind it, if it is honest, a "plain" one. It refuses 3 tokens.
class TestPeer final : public Peer {
 public:
  explicit TestPeer(bool honest) : honest_(honest) {}
  std::string name() const override { return "test"; }
  Types types_for(Types /*wanted*/) const override { return {DType::f32, DType::f32}; }

  std::vector<Method> methods(const DenseProblem& problem) const override {
    if (problem.n == 3) fail("Three is too many.");
    const Method idle{"idle", [](const void*, const void*, void*, Stream) {}};
    const Method plain{"plain", [problem](const void* w, const void* x, void* y, Stream) {
                         for (std::int64_t i = 0; i < problem.n * problem.m; ++i) {
                           const float* row = static_cast<const float*>(w) + i % problem.m * problem.k;
                           const float* token = static_cast<const float*>(x) + i / problem.m * problem.k;
                           static_cast<float*>(y)[i] = std::inner_product(row, row + problem.k, token, 0.0F);
                         }
                       }};
    return honest_ ? std::vector{idle, plain} : std::vector{idle};
  }

 private:
  bool honest_;
};

std::vector<Row> rows_of(const Sweep& sweep, Timer& timer) {
  std::vector<Row> rows;
  run(sweep, timer, [&](const Row& row) { rows.push_back(row); });
  return rows;
}

Sweep small_sweep(bool honest_peer) {
  Sweep sweep;
  sweep.layers = {{24, 40, 0.5}};
  sweep.tokens = {2};
  sweep.plan.threads = 1;
  sweep.peers = {std::make_shared<TestPeer>(honest_peer)};
  return sweep;
}

TEST(Bench, APeerStandsByItsFastestRightMethod) {
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(small_sweep(true), timer);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].us, 1);
  EXPECT_EQ(rows[0].speedup, 2);
  EXPECT_EQ(rows[1].kernel, "plain");
  EXPECT_EQ(rows[1].bytes(), 4 * (24 * 40 + 2 * 40 + 2 * 24));
}

TEST(Bench, AWrongResultGetsNoTime) {
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(small_sweep(false), timer);
  EXPECT_EQ(rows.at(1).verification.value().verdict, Verdict::wrong);
  EXPECT_EQ(rows[1].us, std::nullopt);
  EXPECT_TRUE(rows[0].verified());
  EXPECT_EQ(rows[0].speedup, std::nullopt);
}

TEST(Bench, APeerThatCannotRunACaseSaysWhyAndTheRestGoOn) {
  Sweep sweep = small_sweep(true);
  sweep.tokens = {3, 4};
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(sweep, timer);
  ASSERT_EQ(rows.size(), 4);
  EXPECT_THAT(rows[1].why_not_run, HasSubstr("too many"));
  EXPECT_EQ(rows[1].us, std::nullopt);
  for (const int kept : {0, 2, 3}) EXPECT_TRUE(rows[kept].us.has_value()) << kept;
}

TEST(Bench, SparsitiesOfOneShapeShareATimingOfThePeer) {
  Sweep sweep = small_sweep(false);
  sweep.layers = {{24, 40, 0.5}, {24, 40, 0.7}, {40, 24, 0.5}};
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(sweep, timer);
  EXPECT_EQ(timer.calls, 2);
  ASSERT_EQ(rows.size(), 6);
  EXPECT_EQ(rows[3].provider, "test");
  EXPECT_EQ(rows[3].sparsity, 0.7);
}

TEST(Bench, CopiesOutgrowTheCacheOrEvictIt) {
  for (const std::int64_t bytes : {0LL, 1000LL, 2LL << 20, 33LL << 20, 1LL << 32}) {
    const Rotation rotation(bytes);
    EXPECT_GE(rotation.launches, 24);
    EXPECT_EQ(rotation.launches % rotation.copies, 0);
    EXPECT_TRUE(rotation.evicts ? rotation.launches == rotation.copies : rotation.copies * bytes >= 256 << 20) << bytes;
  }
}

TEST(CpuTimer, UsesManyCopiesAndPoisonsWhatTheWarmUpWrote) {
  const Tensor y = zeros(DType::u8, {1});
  std::set<std::int64_t> used;
  const auto launch = [&](std::int64_t copy, Stream) {
    if (used.empty()) *y.as<unsigned char>() = 1;
    used.insert(copy);
  };
  EXPECT_EQ(cpu_timer(1)->take_turns({{launch, Rotation(100 << 20), y}}, 3).size(), 1);
  EXPECT_THAT(used, ::testing::ElementsAre(0, 1, 2));
  EXPECT_EQ(*y.as<unsigned char>(), kPoison);
}

using GpuBench = testing::GpuTest;

TEST_F(GpuBench, TimesOverlappedAndSerialLaunches) {
  Sweep sweep;
  sweep.layers = {{256, 512, 0.5}};
  sweep.tokens = {8};
  sweep.device = cuda();
  const std::vector<Row> rows = rows_of(sweep, *gpu_timer(cuda()));
  ASSERT_EQ(rows.size(), 1);
  EXPECT_TRUE(rows[0].verified()) << rows[0].verification.value().explanation;
  EXPECT_TRUE(rows[0].us && rows[0].us_serial);
}

}  // namespace
}  // namespace sievemm::bench
