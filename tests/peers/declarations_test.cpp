// Our declarations of the peers' libraries against their own headers, where those exist.
#include <gtest/gtest.h>

#include <cstddef>

#include "peers/cublaslt_api.hpp"
#include "peers/openblas_api.hpp"
#include "support/signature.hpp"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#endif
#if __has_include(<cblas.h>)
#include <cblas.h>
#endif

namespace sievemm::peers {
namespace {

TEST(PeerDeclarations, CublasLtMatches) {
#ifdef CUBLAS_VER_MAJOR
#define SIEVEMM_CHECK(result, function, ...) \
  EXPECT_EQ(testing::signature(lt::Functions().function), testing::signature(decltype(&(function)){})) << #function;
  SIEVEMM_CUBLASLT_FUNCTIONS(SIEVEMM_CHECK)
#undef SIEVEMM_CHECK
#define SIEVEMM_CHECK(name, vendor_name, value) EXPECT_EQ(lt::name, vendor_name);
  SIEVEMM_CUBLASLT_CONSTANTS(SIEVEMM_CHECK)
#undef SIEVEMM_CHECK
  EXPECT_EQ(sizeof(lt::Algorithm), sizeof(cublasLtMatmulAlgo_t));
  EXPECT_EQ(sizeof(lt::Choice), sizeof(cublasLtMatmulHeuristicResult_t));
  EXPECT_EQ(offsetof(lt::Choice, status), offsetof(cublasLtMatmulHeuristicResult_t, state));
#else
  GTEST_SKIP() << "cublasLt.h was not found when the tests were built";
#endif
}

TEST(PeerDeclarations, OpenBlasMatches) {
#ifdef OPENBLAS_VERSION
  using testing::signature;
  const blas::Functions ours;
  EXPECT_EQ(signature(ours.cblas_sgemm), signature(decltype(&cblas_sgemm){}));
  EXPECT_EQ(signature(ours.cblas_sgemv), signature(decltype(&cblas_sgemv){}));
  EXPECT_EQ(signature(ours.openblas_set_num_threads), signature(decltype(&openblas_set_num_threads){}));
  EXPECT_EQ(signature(ours.openblas_get_corename), signature(decltype(&openblas_get_corename){}));
  EXPECT_EQ(blas::kRowMajor, CblasRowMajor);
  EXPECT_EQ(blas::kAsStored, CblasNoTrans);
  EXPECT_EQ(blas::kTransposed, CblasTrans);
#else
  GTEST_SKIP() << "OpenBLAS's cblas.h was not found when the tests were built";
#endif
}

}  // namespace
}  // namespace sievemm::peers
