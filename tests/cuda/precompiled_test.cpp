#include "cuda/jit/precompiled.hpp"

#include <gmock/gmock.h>

#include <iostream>

#include "cuda/launch/flags.hpp"
#include "cuda/passes/strided_copy.hpp"
#include "support/scratch_folder.hpp"

namespace sievemm::gpu {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

class Precompiled : public ::testing::Test {
 protected:
  void SetUp() override { folder.store(source, "sm_90a", cubin); }

  fs::path only_entry() const { return *fs::directory_iterator(scratch.path / "sm_90a"); }

  void expect_unusable() const {
    EXPECT_FALSE(folder.find(source, "sm_90a"));
    EXPECT_FALSE(folder.serves("sm_90a"));
    EXPECT_THAT(folder.stock(), ElementsAre(FieldsAre("sm_90a", 0, 1)));
  }

  /// Runs `attempt` in a new process that has no NVRTC, and matches the text that it returns or throws.
  template <class Attempt>
  void expect_without_nvrtc(const Attempt& attempt, const ::testing::Matcher<const std::string&>& matcher) const {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const testing::ScopedVariable none("SIEVEMM_NVRTC", "/nonexistent/libnvrtc.so");
    const auto report = [&] {
      try {
        std::cerr << attempt();
      } catch (const MissingKernel& missing) {
        std::cerr << missing.with_flags(" --more").what();
      }
      fs::remove_all(scratch.path);
      _exit(0);
    };
    EXPECT_EXIT(report(), ::testing::ExitedWithCode(0), matcher);
  }

  const testing::ScratchFolder scratch{"it's"};
  const PrecompiledFolder folder{scratch.path};
  const CubinCache no_cache{{}};
  const KernelSource source = StridedCopy::source(2);
  const Cubin cubin{"entry", "an\nimage"};
};

TEST_F(Precompiled, ServesOnlyThatKernelAndArchitecture) {
  EXPECT_THAT(folder.find(source, "sm_90a").value(), FieldsAre(cubin.entry, cubin.image));
  EXPECT_FALSE(folder.find(source, "sm_80"));
  EXPECT_FALSE(folder.find(StridedCopy::source(4), "sm_90a"));
  EXPECT_FALSE(folder.find({source.header, source.kernel, "// other generated code"}, "sm_90a"));
  EXPECT_THAT(folder.stock(), ElementsAre(FieldsAre("sm_90a", 1, 0)));
}

TEST_F(Precompiled, ADamagedEntryIsNeverLoaded) {
  fs::resize_file(only_entry(), fs::file_size(only_entry()) - 1);
  expect_unusable();
}

TEST_F(Precompiled, AnEntryFromOtherSourcesIsNeverLoadedAndGivesWayToANewOne) {
  const std::string rest = KeyedFiles::value_in(only_entry())->substr(sources_digest().size());
  ASSERT_FALSE(KeyedFiles(scratch.path / "sm_90a", ".kernel").store(source.kernel, digest("other sources") + rest));
  expect_unusable();
  folder.store(source, "sm_90a", cubin);
  EXPECT_THAT(folder.stock(), ElementsAre(FieldsAre("sm_90a", 1, 0)));
}

TEST_F(Precompiled, NeedsNoNvrtc) {
  expect_without_nvrtc(
      [&] {
        return why_no_kernels("sm_90a", folder, no_cache) + obtain_cubin(source, "sm_90a", folder, no_cache).image;
      },
      ::testing::Eq(cubin.image));
}

TEST_F(Precompiled, AMissingKernelIsNamedWithTheCommandThatMakesIt) {
  expect_without_nvrtc([&] { return obtain_cubin(StridedCopy::source(4), "sm_90a", folder, no_cache).entry; },
                       AllOf(HasSubstr(StridedCopy::source(4).kernel), HasSubstr("`sievemm precompile -o '"),
                             HasSubstr("it'\\''s"), HasSubstr("' --arch sm_90a --more`")));
}

TEST_F(Precompiled, AnotherArchitectureIsRefusedWithTheCommand) {
  expect_without_nvrtc([&] { return why_no_kernels("sm_89", folder, no_cache); }, HasSubstr("--arch sm_89`"));
}

TEST(Flags, NameTheProductAndItsShape) {
  using kernels::Type;
  EXPECT_EQ(flags_for(kernels::Operands{Layout::two_of_four, Type::f32, Type::f32}), " --layout 2:4 --dtype tf32");
  EXPECT_EQ(flags_for(kernels::Operands{Layout::dense, Type::f32, Type::f32, false, true}),
            " --layout dense --dtype f32");
  EXPECT_EQ(flags_for(PlanOptions{.block = TileShape{64, 32, 16}, .warp = TileShape{32, 8, 16}, .stages = 3}),
            " --block 64x32x16 --warp 32x8x16 --stages 3");
}

}  // namespace
}  // namespace sievemm::gpu
