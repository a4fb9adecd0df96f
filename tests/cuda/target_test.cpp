#include "cuda/jit/target.hpp"

#include "support/expect.hpp"

namespace sievemm::gpu {
namespace {

using testing::is_refused_with;

TEST(Target, IsTheGpusOwnUnlessAnOlderOneIsNamed) {
  for (const char* own : {"", "sm_90", "sm_90a"}) EXPECT_TRUE(target_under(own, 90).has_wgmma());
  EXPECT_EQ(target_under("sm_80", 80).shared_bytes, 163 * 1024);
  EXPECT_EQ(target_under("SM_89", 90).compute_capability, 89);
  EXPECT_EQ(target_under("sm_80", 90).compute_capability, 80);
  EXPECT_EQ(target_under("sm_80", 90).shared_bytes, 99 * 1024);
}

TEST(Target, CannotBeNewerOrUnknown) {
  EXPECT_THAT([] { target_under("sm_89", 86); }, is_refused_with("SIEVEMM_ARCH", "'sm_89'", "sm_86 GPU"));
  EXPECT_THAT([] { target_under("sm_75", 90); }, is_refused_with("'sm_75'", "sm_80"));
}

TEST(Target, BlackwellHasPdlAndClustersWithoutWgmma) {
  for (const int capability : {89, 90, 100, 120}) {
    const plan::Target target = plan::target_of(capability);
    EXPECT_EQ(target.has_wgmma(), capability == 90);
    EXPECT_EQ(target.has_pdl() && target.has_clusters(), capability != 89);
  }
}

}  // namespace
}  // namespace sievemm::gpu
