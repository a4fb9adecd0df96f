#include <gmock/gmock.h>

#include <cstdlib>

#include "core/text.hpp"
#include "cpu/kernels/micro_kernel.hpp"
#include "sievemm/cpu.hpp"
#include "support/expect.hpp"

namespace sievemm::cpu_backend {
namespace {

TEST(CpuProcessor, TakesTheBestInstructionSetUpToTheCap) {
  const std::string_view up_to_avx2 = avx2().available ? "avx2" : "portable";
  const std::string_view best = avx512().available ? "avx512" : up_to_avx2;
  EXPECT_EQ(best_instruction_set("").name, best);
  EXPECT_EQ(best_instruction_set("avx512").name, best);
  EXPECT_EQ(best_instruction_set("AVX2").name, up_to_avx2);
  EXPECT_EQ(best_instruction_set("portable").name, "portable");
}

TEST(CpuProcessor, RefusesAnUnknownCap) {
  EXPECT_THAT([] { best_instruction_set("sse9"); }, testing::is_refused_with("SIEVEMM_CPU_ISA", "sse9", "avx2"));
}

TEST(CpuProcessor, ReportsWhatTheEnvironmentAllows) {
  const std::string before = environment("SIEVEMM_CPU_ISA");
  setenv("SIEVEMM_CPU_ISA", "portable", 1);
  const CpuInfo info = cpu_info();
  setenv("SIEVEMM_CPU_ISA", before.c_str(), 1);
  EXPECT_EQ(info.instruction_set, "portable");
  EXPECT_GE(info.threads, 1);
  EXPECT_FALSE(info.name.empty());
}

}  // namespace
}  // namespace sievemm::cpu_backend
