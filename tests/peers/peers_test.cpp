#include "peers/peers.hpp"

#include <fmt/core.h>

#include <cmath>
#include <iostream>
#include <span>

#include "bench/bench.hpp"
#include "bench/timing/timer.hpp"
#include "peers/cublaslt_api.hpp"
#include "peers/cusparselt_api.hpp"
#include "sievemm/memory.hpp"
#include "sievemm/verify.hpp"
#include "support/gpu.hpp"

namespace sievemm::peers {
namespace {

using bench::Seed;

void expect_right_products(const bench::Peer& peer, Device device, bench::Types wanted) {
  for (const std::int64_t tokens : {1, 21}) {
    const bench::Problem problem = peer.nearest({72, 136, tokens, wanted});
    const auto [m, k, n, types, terms] = problem;
    SCOPED_TRACE(fmt::format("{} to {}, {} tokens", types.operands_name(), name(types.output), n));
    const auto pattern = peer.takes() == bench::Takes::pattern ? std::optional(types.pattern()) : std::nullopt;
    const Tensor w = bench::random_tensor(types.operands, {m, k}, device, Seed::weights, 0, pattern);
    const Tensor x = bench::random_tensor(types.operands, {n, k}, device, Seed::tokens);
    const Tensor y = empty(types.output, {n, m}, device);
    const bool fast = bench::is_fp8(types.operands) && peer.may_accumulate_fast();
    const Reference reference(w, x, {.alpha = problem.alpha()},
                              {.precision = fast ? Precision::fast_accumulation : types.precision});
    const bench::Method method = peer.methods(problem, w, x, {}).at(0);
    bench::poison(y);
    method.run(method.weights.data, x.data, y.data, nullptr);
    const Verification result = reference.judge(y);
    EXPECT_TRUE(result.ok()) << method.kernel << ": " << result.explanation;
  }
}

void expect_right_products_in_each_type(const bench::Peer& peer) {
  using enum DType;
  for (const bench::Types& types : {bench::Types{f16, f16},
                                    {bf16, bf16},
                                    {bf16, f32},
                                    {f32, f32, Precision::tf32},
                                    {e4m3, f16},
                                    {e4m3, bf16, Precision::fast_accumulation},
                                    {e5m2, f16},
                                    {s8, s32},
                                    {s8, f16},
                                    {s8, s8}}) {
    EXPECT_NO_THROW(expect_right_products(peer, cuda(), types)) << name(types.operands) << " to " << name(types.output);
  }
}

/// Through the benchmark itself, so sievemm is held to the same terms.
void expect_verified_with_any_terms(const std::shared_ptr<const bench::Peer>& peer, Device device) {
  bench::Sweep sweep;
  sweep.cases = {{{.m = 96, .k = 160, .sparsity = 0.5, .pattern = Pattern::two_of_four}}};
  sweep.tokens = {1, 24};
  sweep.device = device;
  sweep.plan.threads = sweep.turns = 1;
  sweep.peers = {peer};
  const auto timer = device.is_cuda() ? bench::gpu_timer(device) : bench::cpu_timer(1);
  for (const unsigned bits : {0U, 3U, 5U, 14U, 8U, 15U}) {
    const auto order = [bits](int bit) { return static_cast<bench::Order>(bits >> bit & 1); };
    sweep.terms = {-2, 0.5F * static_cast<float>(bits % 3), bits < 8 ? 1 : 3, order(0), order(1), order(2)};
    bench::run(sweep, *timer, [](const bench::Row& row) {
      EXPECT_TRUE(row.us) << row.provider << ", " << row.problem.n << " tokens, " << describe(row.problem.terms) << ": "
                          << (row.verification ? row.verification->explanation : row.why_not_run);
    });
  }
}

Tensor positive_e4m3(const Shape& shape, Seed seed, std::optional<Pattern> pattern) {
  const Tensor values = copy_to(bench::random_tensor(DType::e4m3, shape, cuda(), seed, 0, pattern), cpu());
  for (std::uint8_t& bits : std::span(values.as<std::uint8_t>(), values.size())) bits &= 0x7f;
  return copy_to(values, cuda());
}

template <class Open>
std::string why_missing(Open open) {
  try {
    open();
    return {};
  } catch (const SystemError& error) {
    return error.what();
  }
}

TEST(OpenBlas, MultipliesOneTokenAndSeveral) {
  if (const std::string why = why_missing([] { open_openblas(1); }); !why.empty()) GTEST_SKIP() << why;
  expect_right_products(*open_openblas(1), cpu(), {DType::f32, DType::f32});
  expect_verified_with_any_terms(open_openblas(1), cpu());
}

TEST(CublasLtLibrary, HasEveryFunction) {
  const std::string why = why_missing(lt::library);
  if (why.find("cannot open") != std::string::npos) GTEST_SKIP() << why;
  ASSERT_EQ(why, "");
  EXPECT_GE(lt::library().cublasLtGetVersion(), 120000);
}

using CublasLt = testing::GpuTest;

TEST_F(CublasLt, MultipliesEachPairOfTypes) {
  if (const std::string why = why_missing(lt::library); !why.empty()) GTEST_SKIP() << why;
  expect_right_products_in_each_type(*open_cublaslt(cuda()));
}

TEST_F(CublasLt, TakesScalesABatchAndAnyOrder) {
  if (const std::string why = why_missing(lt::library); !why.empty()) GTEST_SKIP() << why;
  expect_verified_with_any_terms(open_cublaslt(cuda()), cuda());
}

TEST(CusparseLtLibrary, HasEveryFunction) {
  const std::string why = why_missing(sparse_lt::library);
  if (why.find("cannot open") != std::string::npos || why.find("is version") != std::string::npos) GTEST_SKIP() << why;
  ASSERT_EQ(why, "");
  EXPECT_STREQ(sparse_lt::library().cusparseLtGetErrorString(sparse_lt::kSuccess), "success");
}

class CusparseLt : public testing::GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    if (const std::string why = why_missing(sparse_lt::library); !why.empty()) GTEST_SKIP() << why;
  }
};

TEST_F(CusparseLt, MultipliesEachPairOfTypes) { expect_right_products_in_each_type(*open_cusparselt(cuda())); }

TEST_F(CusparseLt, TakesScalesAndABatch) { expect_verified_with_any_terms(open_cusparselt(cuda()), cuda()); }

// A plan that read another's W would find it in L2, and the weights would not be cold.
TEST_F(CusparseLt, EachCopyReadsWeightsOfItsOwn) {
  const auto peer = open_cusparselt(cuda());
  const bench::Problem problem{1024, 1024, 64, {}};
  const Tensor w = bench::random_tensor(DType::f16, {1024, 1024}, cuda(), Seed::weights, 0, Pattern::two_of_four);
  const Tensor other = bench::random_tensor(DType::f16, {1024, 1024}, cuda(), Seed::tokens, 0, Pattern::two_of_four);
  const Tensor x = bench::random_tensor(DType::f16, {64, 1024}, cuda(), Seed::tokens);
  const Tensor y = empty(DType::f16, {64, 1024}, cuda());
  const bench::Method of_other = peer->methods(problem, other, x, {}).at(0);
  for (const bench::Method& method : peer->methods(problem, w, x, {})) {
    method.run(of_other.weights.data, x.data, y.data, nullptr);
    std::cout << fmt::format("{} {} the weights that it is given\n", method.kernel,
                             verify(other, x, y).ok() ? "reads" : "ignores");
    const bench::Method twin = method.twin();
    EXPECT_EQ(twin.kernel, method.kernel);
    copy(of_other.weights, method.weights);
    twin.run(twin.weights.data, x.data, y.data, nullptr);
    EXPECT_TRUE(verify(w, x, y).ok()) << method.kernel;
  }
}

// With positive data, every truncation errs the same way, and the result is the sum of |x·w|. Sums that move to f32
// are off by about 2^-10 of it at this k, and sums that stay in the tensor cores by about 2^-2.
TEST_F(CusparseLt, ShowsWhetherItMovesFp8SumsToF32) {
  constexpr std::int64_t kRows = 4096;
  constexpr std::int64_t kColumns = 28672;
  const auto peer = open_cusparselt(cuda());
  const Tensor w = positive_e4m3({kRows, kColumns}, Seed::weights, Pattern::two_of_four);
  for (const std::int64_t n : {16, 2048}) {
    const Tensor x = positive_e4m3({n, kColumns}, Seed::tokens, {});
    const Reference reference(w, x, {}, {.precision = Precision::fast_accumulation});
    for (const DType output : {DType::f16, DType::f32}) {
      const Tensor y = empty(output, {n, kRows}, cuda());
      for (const bench::Method& method : peer->methods({kRows, kColumns, n, {DType::e4m3, output}}, w, x, {})) {
        bench::poison(y);
        method.run(method.weights.data, x.data, y.data, nullptr);
        const Verification result = reference.judge(y);
        EXPECT_NE(result.verdict, Verdict::wrong) << method.kernel << ": " << result.explanation;
        const JudgedElement worst = result.worst.value();
        std::cout << fmt::format("{}, {} tokens, to {}: log2 of the worst error over the sum of |x*w| is {:.1f}\n",
                                 method.kernel, n, name(output),
                                 std::log2(std::abs(worst.value - worst.reference) / worst.reference));
      }
    }
  }
}

}  // namespace
}  // namespace sievemm::peers
