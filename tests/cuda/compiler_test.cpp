#include "cuda/compiler.hpp"

#include <unistd.h>

#include <fstream>
#include <thread>

#include "cuda/strided_copy.hpp"
#include "support/expect.hpp"

namespace sievemm::gpu {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class Cache : public ::testing::Test {
 protected:
  void SetUp() override { fs::remove_all(folder); }
  void TearDown() override { fs::remove_all(folder); }

  fs::path only_entry() const {
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
    return *fs::directory_iterator(folder);
  }

  const fs::path folder = fs::path(::testing::TempDir()) / ("sievemm-cache-" + std::to_string(getpid()));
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

TEST_F(Compiler, AFailureCarriesTheCompilersWords) {
  EXPECT_THAT([] { compile({"kernels/strided_copy.cuh", "no_such_kernel"}, "sm_90a"); },
              ::testing::ThrowsMessage<SystemError>(HasSubstr("\"no_such_kernel\" is undefined")));
}

}  // namespace
}  // namespace sievemm::gpu
