// Our declarations of the driver against NVIDIA's, where the toolkit's header exists.
#include <gtest/gtest.h>

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <cstddef>
#include <string>
#include <vector>

#include "cuda/runtime/driver_api.hpp"

namespace sievemm::gpu::cu {
namespace {

/// Integers, enumerations and pointers all travel in integer registers, so equal sizes make an equal call.
template <class Return, class... Parameters>
std::vector<std::size_t> sizes_of(Return (* /*function*/)(Parameters...)) {
  return {sizeof(Return), sizeof(Parameters)...};  // NOLINT(bugprone-sizeof-expression)
}

// Its third version would need driver 12.3. CUDA 13's header no longer declares the second, which its driver still has.
#undef cuStreamGetCaptureInfo
#define cuStreamGetCaptureInfo cuStreamGetCaptureInfo_v2
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                              const CUgraphNode**, size_t*);

#define SIEVEMM_EXPANDED(name) #name

TEST(DriverDeclarations, FunctionsMatch) {
#define SIEVEMM_CHECK(function, version, ...)                                                                         \
  EXPECT_EQ(sizes_of(static_cast<Result (*)(__VA_ARGS__)>(nullptr)), sizes_of(decltype(&(function)){})) << #function; \
  if (std::string(#function) != "cuEventElapsedTime") { /* its second version would need driver 12.8 */               \
    EXPECT_STREQ(#function version, SIEVEMM_EXPANDED(function));                                                      \
  }
  SIEVEMM_DRIVER_FUNCTIONS(SIEVEMM_CHECK)
#undef SIEVEMM_CHECK
}

TEST(DriverDeclarations, ConstantsMatch) {
#define SIEVEMM_CHECK(name, vendor_name, value) EXPECT_EQ(name, vendor_name);
  SIEVEMM_DRIVER_CONSTANTS(SIEVEMM_CHECK)
#undef SIEVEMM_CHECK
}

TEST(DriverDeclarations, StructuresMatch) {
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(sizeof(LaunchConfig), sizeof(CUlaunchConfig));
  EXPECT_EQ(offsetof(LaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfig, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  EXPECT_EQ(sizeof(PoolProperties), sizeof(CUmemPoolProps));
  EXPECT_EQ(offsetof(PoolProperties, location_type), offsetof(CUmemPoolProps, location.type));
  EXPECT_EQ(offsetof(PoolProperties, location_id), offsetof(CUmemPoolProps, location.id));
}

}  // namespace
}  // namespace sievemm::gpu::cu

#else
TEST(DriverDeclarations, Match) { GTEST_SKIP() << "cuda.h was not found when the tests were built"; }
#endif
