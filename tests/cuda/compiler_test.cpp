#include "cuda/jit/compiler.hpp"

#include <unistd.h>

#include <fstream>
#include <thread>

#include "core/text.hpp"
#include "cuda/passes/strided_copy.hpp"
#include "cuda/plan/types.hpp"
#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace sievemm::gpu {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class Cache : public ::testing::Test {
 protected:
  fs::path only_entry() const {
    std::vector<fs::path> files(fs::directory_iterator(folder), {});
    std::erase_if(files, [](const fs::path& file) { return file.extension() == ".compiler"; });
    EXPECT_EQ(files.size(), 1);
    return files.at(0);
  }

  const testing::ScratchFolder scratch{"cache"};
  const fs::path folder = scratch.path;
  const CubinCache cache{folder};
  const Cubin cubin{"entry", std::string("an\nimage\0with a zero", 20)};
};

TEST_F(Cache, ReturnsWhatWasStoredUnderThatKeyOnly) {
  cache.store("key", cubin);
  EXPECT_EQ(cache.find("key").value_or(Cubin{}).image, cubin.image);
  EXPECT_EQ(cache.find("key").value_or(Cubin{}).entry, cubin.entry);
  EXPECT_FALSE(cache.find("other key"));
}

TEST_F(Cache, AnyDamagedByteOrCutIsAMiss) {
  cache.store("key", cubin);
  const fs::path entry = only_entry();
  for (std::uintmax_t place = 0, size = fs::file_size(entry); place < size; ++place) {
    std::fstream(entry, std::ios::in | std::ios::out | std::ios::binary).seekp(static_cast<int>(place)).put('#');
    EXPECT_FALSE(cache.find("key")) << "damaged at " << place;
    cache.store("key", cubin);
    fs::resize_file(entry, place);
    EXPECT_FALSE(cache.find("key")) << "cut at " << place;
    cache.store("key", cubin);
  }
}

TEST_F(Cache, AFolderThatCannotBeWrittenIsNoError) {
  std::ofstream(folder) << "a file where the folder should be";
  cache.store("key", cubin);
  EXPECT_FALSE(cache.find("key"));
}

TEST_F(Cache, WritersAtOnceLeaveOneWholeEntry) {
  std::vector<std::jthread> writers(8);
  for (std::jthread& writer : writers) writer = std::jthread([this] { cache.store("key", cubin); });
  writers.clear();
  only_entry();
  EXPECT_TRUE(cache.find("key"));
}

class Compiler : public Cache {
  void SetUp() override {
    if (const std::string why = cuda_info().why_no_compiler; !why.empty()) GTEST_SKIP() << why;
  }
};

TEST_F(Compiler, CachesByArchitectureAndRebuildsADamagedEntry) {
  const Cubin built = cached_cubin(StridedCopy::source(2), "sm_90a", cache);
  EXPECT_EQ(built.image.substr(1, 3), "ELF");
  const fs::path entry = only_entry();
  const auto written = fs::last_write_time(entry);
  EXPECT_EQ(cached_cubin(StridedCopy::source(2), "sm_90a", cache).image, built.image);
  EXPECT_EQ(fs::last_write_time(entry), written);

  const std::uintmax_t size = fs::file_size(entry);
  fs::resize_file(entry, size / 2);
  EXPECT_EQ(cached_cubin(StridedCopy::source(2), "sm_90a", cache).entry, built.entry);
  EXPECT_EQ(fs::file_size(entry), size);

  EXPECT_NE(cached_cubin(StridedCopy::source(2), "sm_80", cache).image, built.image);
}

std::string contents_of(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

TEST_F(Compiler, KeepsTheSourceAndACubinWithLineInfoAndLeavesTheCacheAlone) {
  const KernelSource source = StridedCopy::source(2);
  const Cubin plain = cached_cubin(source, "sm_90a", cache);
  const testing::ScratchFolder kept("kept");
  {
    const testing::ScopedVariable where("SIEVEMM_KEEP_DIR", kept.path.string());
    const Cubin annotated = cached_cubin(source, "sm_90a", cache);
    const fs::path version = kept.path / sources_digest();
    std::vector<fs::path> kernels(fs::directory_iterator(version), {});
    std::erase_if(kernels, [](const fs::path& one) { return !fs::exists(one / "sievemm.cu"); });
    ASSERT_EQ(kernels.size(), 1);
    const fs::path& own = kernels[0];
    EXPECT_THAT(own.filename().string(), ::testing::StartsWith("strided_copy-sm_90a-"));
    EXPECT_EQ(contents_of(own / "kernel.cubin"), annotated.image);
    EXPECT_NE(annotated.image.find("strided_copy.cuh"), std::string::npos);
    EXPECT_THAT(contents_of(own / "sievemm.cu"), HasSubstr(source.kernel));
    EXPECT_THAT(contents_of(own / "ptxas.log"), HasSubstr("registers"));
    EXPECT_THAT(contents_of(version / source.header), HasSubstr("__global__"));
  }
  EXPECT_EQ(cached_cubin(source, "sm_90a", cache).image, plain.image);
}

TEST_F(Compiler, SaysSoIfAKernelCannotBeKept) {
  std::ofstream(folder) << "a file where the folder should be";
  const testing::ScopedVariable where("SIEVEMM_KEEP_DIR", folder.string());
  EXPECT_THAT([] { compile(StridedCopy::source(2), "sm_90a"); },
              ::testing::ThrowsMessage<SystemError>(HasSubstr("SIEVEMM_KEEP_DIR")));
}

TEST(KernelType, IsTheInverseOfHostTypeAndRefusesAnyOther) {
  for (const DType dtype : kKernelTypes) EXPECT_EQ(host_type(kernel_type(dtype)), dtype);
  EXPECT_THAT([] { kernel_type(DType::f64); }, ::testing::ThrowsMessage<InputError>(HasSubstr("f64")));
}

bool is_nvrtc_loaded() { return contents_of("/proc/self/maps").find("libnvrtc") != std::string::npos; }

TEST_F(Cache, AHitInANewProcessDoesNotLoadNvrtc) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // The new process runs this test again from its start.
  const bool is_new_process = environment("SIEVEMM_CACHE_DIR").find("sievemm-first-") != std::string::npos;
  const testing::ScratchFolder first("first");
  const testing::ScopedVariable where("SIEVEMM_CACHE_DIR",
                                      is_new_process ? environment("SIEVEMM_CACHE_DIR") : first.path.string());
  if (const std::string why = cuda_info().why_no_compiler; !why.empty()) GTEST_SKIP() << why;
  cached_cubin(StridedCopy::source(1), "sm_90a", CubinCache());
  EXPECT_EXIT(_exit(is_nvrtc_loaded() ? 1 : 0), ::testing::ExitedWithCode(0), "");
}

TEST_F(Compiler, AFailureCarriesTheCompilersWords) {
  EXPECT_THAT([] { compile({"cuda/device/passes/strided_copy.cuh", "no_such_kernel"}, "sm_90a"); },
              ::testing::ThrowsMessage<SystemError>(HasSubstr("\"no_such_kernel\" is undefined")));
}

}  // namespace
}  // namespace sievemm::gpu
