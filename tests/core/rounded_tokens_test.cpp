#include <gmock/gmock.h>

#include <limits>
#include <set>

#include "sievemm/matmul.hpp"
#include "support/expect.hpp"

namespace sievemm {
namespace {

using testing::is_refused_with;

TEST(RoundedTokens, AreFewAndEachIsTheLeastThatHoldsItsCounts) {
  const std::set<std::int64_t> steps{1, 2, 4, 8, 16, 32, 64, 96, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640};
  for (std::int64_t tokens = 0; tokens <= 640; ++tokens) {
    EXPECT_EQ(rounded_tokens(tokens), *steps.lower_bound(tokens)) << tokens;
  }
}

TEST(RoundedTokens, AddLessThanAQuarterToLargeCounts) {
  for (int bits = 7; bits < 62; ++bits) {
    const std::int64_t power = std::int64_t{1} << bits;
    EXPECT_EQ(rounded_tokens(power + 1), power + power / 4);
    EXPECT_EQ(rounded_tokens(2 * power), 2 * power);
  }
}

TEST(RoundedTokens, RefuseWhatIsNoCount) {
  EXPECT_THAT([] { rounded_tokens(-1); }, is_refused_with("-1 tokens", "from 0"));
  EXPECT_THAT([] { rounded_tokens(std::numeric_limits<std::int64_t>::max()); }, is_refused_with("from 0"));
}

}  // namespace
}  // namespace sievemm
