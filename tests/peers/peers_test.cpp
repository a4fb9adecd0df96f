#include "peers/peers.hpp"

#include "bench/data.hpp"
#include "peers/cublaslt_api.hpp"
#include "sievemm/memory.hpp"
#include "sievemm/verify.hpp"
#include "support/gpu.hpp"

namespace sievemm::peers {
namespace {

void expect_right_products(const bench::Peer& peer, Device device, bench::Types types) {
  constexpr std::int64_t kRows = 72;
  constexpr std::int64_t kColumns = 136;
  for (const std::int64_t n : {1, 5}) {
    const Tensor w = bench::random_tensor(types.operands, {kRows, kColumns}, device, bench::Seed::weights);
    const Tensor x = bench::random_tensor(types.operands, {n, kColumns}, device, bench::Seed::tokens);
    const Tensor y = bench::random_tensor(types.output, {n, kRows}, device, bench::Seed::tokens);
    peer.methods({kRows, kColumns, n, types}).at(0).run(w.data, x.data, y.data, nullptr);
    const Verification result = verify(w, x, y);
    EXPECT_TRUE(result.ok()) << result.explanation;
  }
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
  const auto peer = open_cublaslt(cuda());
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const DType output : {dtype, DType::f32}) expect_right_products(*peer, cuda(), {dtype, output});
  }
}

}  // namespace
}  // namespace sievemm::peers
