#include "bench/bench.hpp"

#include <gmock/gmock.h>

#include <array>
#include <numeric>
#include <set>

#include "bench/entry.hpp"
#include "core/fail.hpp"
#include "sievemm/forms.hpp"
#include "sievemm/memory.hpp"
#include "support/gpu.hpp"

namespace sievemm::bench {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

/// Launches each contender once, and says that contender i took i + 1 microseconds.
class CountingTimer final : public Timer {
 public:
  std::vector<Timing> take_turns(const std::vector<Contender>& contenders, int /*rounds*/) override {
    ++calls;
    for (const Contender& contender : contenders) {
      for (const Tensor& output : contender.outputs) poison(output);
      contender.launch(contender.rotation.copies - 1, nullptr);
    }
    std::vector<Timing> times;
    while (times.size() < contenders.size()) times.push_back({1.0 + static_cast<double>(times.size())});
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
  Problem nearest(const Problem& wanted) const override {
    return {wanted.m, wanted.k, wanted.n, {DType::f32, DType::f32}};
  }

  std::vector<Method> methods(const Problem& problem, const Tensor& weights, const Tensor& /*x*/,
                              const Tensor& /*c*/) const override {
    if (problem.n == 3) fail("Three is too many.");
    const Method idle{"idle", weights, [](const void*, const void*, void*, Stream) {}};
    const Method plain{"plain", weights, [problem](const void* w, const void* x, void* y, Stream) {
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

/// Takes 2:4 weights and multiples of 8 tokens, and holds W behind a header. It is off by the share `error`.
class StructuredPeer final : public Peer {
 public:
  explicit StructuredPeer(float error) : error_(error) {}
  std::string name() const override { return "structured"; }
  Takes takes() const override { return Takes::pattern; }
  bool may_accumulate_fast() const override { return true; }
  Problem nearest(const Problem& wanted) const override {
    return {wanted.m, wanted.k, round_up(wanted.n, 8), {wanted.types.operands, DType::f32}};
  }

  std::vector<Method> methods(const Problem& problem, const Tensor& w, const Tensor& /*x*/,
                              const Tensor& /*c*/) const override {
    constexpr int kHeader = 64;
    if (!check(w).ok()) fail("W is not 2:4.");
    const Tensor held = zeros(DType::u8, {kHeader + byte_size(w.dtype, w.size())});
    copy(w, {held.as<char>() + kHeader, w.dtype, w.shape});
    return {{"held", held, [problem, error = error_](const void* weights, const void* x, void* y, Stream) {
               const DType dtype = problem.types.operands;
               const Weight weight(
                   TensorView(static_cast<const char*>(weights) + kHeader, dtype, {problem.m, problem.k}));
               matmul(weight, {x, dtype, {problem.n, problem.k}}, {y, DType::f32, {problem.n, problem.m}},
                      {.alpha = problem.alpha() * (1 + error)});
             }}};
  }

 private:
  float error_;
};

/// Takes the case's own weights. One method fails, and the other wants X and Y transposed and each copy prepared.
class MaskPeer final : public Peer {
 public:
  std::string name() const override { return "mask"; }
  Takes takes() const override { return Takes::same_mask; }
  Tensor hold(const Matrix& w) const override { return copy_to(to_dense(w), cpu()); }
  Problem nearest(const Problem& wanted) const override { return wanted; }

  std::vector<Method> methods(const Problem& problem, const Tensor& w, const Tensor& /*x*/,
                              const Tensor& /*c*/) const override {
    const auto prepare = [problem](const Tensor& copy) -> Method::Run {
      return [problem, own = copy.data, weight = Weight(copy)](const void* given, const void* x, void* y, Stream) {
        EXPECT_EQ(given, own);
        matmul(weight, TensorView(x, DType::f16, {problem.k, problem.n}).transposed(),
               MutableTensorView(y, DType::f32, {problem.m, problem.n}).transposed());
      };
    };
    Problem own = problem;
    own.types.output = DType::f32;
    own.terms.x = own.terms.y = Order::column_major;
    return {{"broken", w, [](const void*, const void*, void*, Stream) { fail("It has no such kernel."); }},
            {std::to_string(Weight(w).nonzeros()), w, prepare(w), {}, prepare, own}};
  }
};

std::vector<Row> rows_of(const Sweep& sweep, Timer& timer) {
  std::vector<Row> rows;
  run(sweep, timer, [&](const Row& row) { rows.push_back(row); });
  return rows;
}

Sweep small_sweep(bool honest_peer) {
  Sweep sweep;
  sweep.cases = {{Layer{24, 40, 0.5}}};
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
  EXPECT_EQ(rows[0].speedup(), 2);
  EXPECT_EQ(rows[1].kernel, "plain");
  EXPECT_EQ(rows[1].bytes, 4 * (24 * 40 + 2 * 40 + 2 * 24));
}

TEST(Bench, AWrongResultGetsNoTime) {
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(small_sweep(false), timer);
  EXPECT_EQ(rows.at(1).verification.value().verdict, Verdict::wrong);
  EXPECT_EQ(rows[1].us, std::nullopt);
  EXPECT_TRUE(rows[0].verified());
  EXPECT_EQ(rows[0].speedup(), std::nullopt);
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

TEST(Bench, ACaseThatSievemmRefusesIsARowAndTheRestGoOn) {
  Sweep sweep = small_sweep(true);
  sweep.layout = Layout::two_of_four;
  sweep.cases = {{Layer{24, 40, 0.1}}, {Layer{.m = 24, .k = 40, .sparsity = 0.5, .pattern = Pattern::two_of_four}}};
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(sweep, timer);
  ASSERT_EQ(rows.size(), 3);
  EXPECT_THAT(rows[0].why_not_run, HasSubstr("2:4"));
  EXPECT_THROW(std::rethrow_exception(rows[0].failure), InputError);
  EXPECT_EQ(rows[1].speedup(), 2);
}

TEST(Bench, ALaunchThatFailsWhileItIsTimedCostsOnlyItsOwnRow) {
  const auto entry = [](bool fails) {
    const auto launch = [fails](std::int64_t, Stream) {
      if (fails) fail("It can't be captured.");
    };
    return Entry{Row(), {{launch, Rotation(1), {}}}, [] { return Judgement{}; }};
  };
  std::array entries{entry(false), entry(true), entry(false)};
  CountingTimer timer;
  race_or_drop(entries, timer, 1);
  EXPECT_EQ(entries[1].row.why_not_run, "It can't be captured.");
  EXPECT_THAT((std::array{entries[0].row.us, entries[1].row.us, entries[2].row.us}), ElementsAre(1, std::nullopt, 2));
}

TEST(Bench, ATimeIsTheMedianWithTheSpreadOfTheMiddleHalf) {
  const Timing timing = timing_of({1000, 9, 10, 12, 1}, 120);
  EXPECT_EQ(timing.us, 10);
  EXPECT_EQ(timing.sampling.spread, 0.3);
  EXPECT_EQ(timing.sampling.samples, 5);
  EXPECT_EQ(timing_of({2, 4}, 2).us, 3);
  EXPECT_EQ(timing_of({2, 4}, 2).sampling.spread, std::nullopt);
}

TEST(Bench, SparsitiesOfOneShapeShareATimingOfThePeer) {
  Sweep sweep = small_sweep(false);
  sweep.cases = {{Layer{24, 40, 0.5}}, {Layer{24, 40, 0.7}}, {Layer{40, 24, 0.5}}};
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(sweep, timer);
  EXPECT_EQ(timer.calls, 2);
  ASSERT_EQ(rows.size(), 6);
  EXPECT_EQ(rows[3].provider, "test");
  EXPECT_EQ(rows[3].sparsity, 0.7);
}

TEST(Bench, AStructuredPeerRunsPaddedAndOnlyBesideWeightsWithItsPattern) {
  Sweep sweep = small_sweep(true);
  sweep.cases = {{Layer{.m = 24, .k = 40, .sparsity = 0.5, .pattern = Pattern::two_of_four}}, {Layer{24, 40, 0.5}}};
  sweep.peers.push_back(std::make_shared<StructuredPeer>(0));
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(sweep, timer);
  ASSERT_EQ(rows.size(), 6);
  EXPECT_EQ(rows[0].layout, "2:4");
  EXPECT_THAT(rows[0].speedups, ElementsAre(Pair("structured", 4), Pair("test", 3)));
  EXPECT_EQ(rows[0].speedup(), 3);
  EXPECT_EQ(rows[2].problem.n, 2);
  EXPECT_EQ(rows[2].weight_bytes, 64 + 2 * 24 * 40);
  EXPECT_EQ(rows[2].kernel, "held, padded to 24x40 and 8 tokens");
  EXPECT_THAT(rows[3].speedups, ElementsAre(Pair("test", 1.5)));
  EXPECT_THAT(rows[5].why_not_run, HasSubstr("not 2:4"));
  EXPECT_EQ(rows[5].us, std::nullopt);
}

TEST(Bench, APeerThatTakesTheMaskRunsOnEachCaseThatIsSparseEnough) {
  Sweep sweep = small_sweep(true);
  sweep.cases = {{Layer{24, 40, 0.5}}, {Layer{24, 40, 0.7}}, {Layer{24, 40, 0.9}}};
  sweep.peers = {std::make_shared<MaskPeer>()};
  sweep.mask_peers_from = 0.7;
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(sweep, timer);
  ASSERT_EQ(rows.size(), 5);
  EXPECT_EQ(rows[0].speedup(), std::nullopt);
  for (const Row& row : {rows[2], rows[4]}) {
    EXPECT_TRUE(row.verified());
    EXPECT_EQ(row.problem.types.output, DType::f32);
    EXPECT_EQ(row.kernel, std::to_string(Weight(make_weights({24, 40, row.sparsity}, DType::f16, cpu())).nonzeros()));
  }
}

TEST(Bench, APeersFp8RowSaysWhichBoundItMet) {
  const auto row_with = [](float error) {
    Sweep sweep = small_sweep(true);
    sweep.cases = {{Layer{.m = 8, .k = 8192, .sparsity = 0.5, .pattern = Pattern::two_of_four}}};
    sweep.types = {DType::e4m3, DType::f32};
    sweep.peers = {std::make_shared<StructuredPeer>(error)};
    CountingTimer timer;
    return rows_of(sweep, timer).at(1);
  };
  std::vector<std::string> outcomes;
  for (const float error : {0.0F, 0.01F, 0.02F, 0.04F, 0.08F, 1.0F}) {
    const Row row = row_with(error);
    const char* bound = row.problem.types.precision == Precision::standard ? "standard" : "fast";
    if (const char* outcome = row.us ? bound : "no time"; outcomes.empty() || outcomes.back() != outcome) {
      outcomes.emplace_back(outcome);
    }
  }
  EXPECT_THAT(outcomes, ElementsAre("standard", "fast", "no time"));
}

TEST(Bench, AModelIsOneRowForAllItsLayers) {
  Sweep sweep = small_sweep(true);
  sweep.cases = {{Layer{24, 40, 0.5}, Layer{8, 24, 0.5}}};
  sweep.tokens = {2, 3};
  CountingTimer timer;
  const std::vector<Row> rows = rows_of(sweep, timer);
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[0].operation, Operation::model);
  EXPECT_EQ(rows[0].speedup(), 2);
  EXPECT_EQ(rows[1].kernel, "24x40: plain; 8x24: plain");
  EXPECT_EQ(rows[1].bytes, 4 * (24 * 40 + 8 * 24 + 2 * (40 + 24 + 24 + 8)));
  EXPECT_THAT(rows[3].why_not_run, HasSubstr("too many"));
}

TEST(Bench, OneWrongLayerCostsAModelItsTime) {
  for (const int wrong : {0, 1, 2}) {
    std::vector<Entry> parts;
    parts.reserve(3);
    for (int i = 0; i < 3; ++i) {
      const Verification verification{
          .verdict = i == wrong ? Verdict::wrong : Verdict::ok, .max_error = 1.0 * i, .explanation = {}};
      parts.push_back(
          {Row(), {{[](std::int64_t, Stream) {}, Rotation(1), {}}}, [=] { return Judgement{verification}; }});
    }
    std::array entries{chain(parts)};
    CountingTimer timer;
    race(entries, timer, 1);
    EXPECT_EQ(entries[0].row.us, std::nullopt) << wrong;
  }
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
  EXPECT_EQ(cpu_timer(1)->take_turns({{launch, Rotation(100 << 20), {y}}}, 3).size(), 1);
  EXPECT_THAT(used, ::testing::ElementsAre(0, 1, 2));
  EXPECT_EQ(*y.as<unsigned char>(), kPoison);
}

using GpuBench = testing::GpuTest;

TEST_F(GpuBench, TimesOverlappedAndSerialLaunches) {
  Sweep sweep;
  sweep.cases = {{Layer{256, 512, 0.5}, Layer{128, 256, 0.5}}};
  sweep.tokens = {8};
  sweep.device = cuda();
  const std::vector<Row> rows = rows_of(sweep, *gpu_timer(cuda()));
  ASSERT_EQ(rows.size(), 1);
  EXPECT_TRUE(rows[0].verified()) << rows[0].verification.value().explanation;
  EXPECT_TRUE(rows[0].us && rows[0].us_serial);
}

TEST_F(GpuBench, VerifiesPruningCheckingAndPacking) {
  Sweep sweep;
  sweep.cases = {{Layer{.m = 1100, .k = 1027, .sparsity = 0.5, .pattern = Pattern::two_of_four}}};
  sweep.tokens = {1};
  sweep.device = cuda();
  sweep.turns = 1;
  int verified = 0;
  run_preparation(sweep, *cpu_timer(1), [&](const Row& row) { verified += row.verified() ? 1 : 0; });
  EXPECT_EQ(verified, 3);
}

}  // namespace
}  // namespace sievemm::bench
