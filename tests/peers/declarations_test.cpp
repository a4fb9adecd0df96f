// Our declarations of the peers' libraries against their own headers, where those exist.
#include <gtest/gtest.h>

#include <cstddef>
#include <utility>

#include "peers/cublaslt_api.hpp"
#include "peers/cuda_types.hpp"
#include "peers/cusparse_api.hpp"
#include "peers/cusparselt_api.hpp"
#include "peers/openblas_api.hpp"
#include "support/signature.hpp"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#endif
#if __has_include(<cusparse.h>)
#include <cusparse.h>
#endif
#if __has_include(<cusparseLt.h>) && __has_include(<cusparse.h>)
#include <cusparseLt.h>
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
  for (const auto& [ours, theirs] : {std::pair(DType::f32, CUDA_R_32F),
                                     {DType::f16, CUDA_R_16F},
                                     {DType::bf16, CUDA_R_16BF},
                                     {DType::s8, CUDA_R_8I},
                                     {DType::s32, CUDA_R_32I},
                                     {DType::e4m3, CUDA_R_8F_E4M3},
                                     {DType::e5m2, CUDA_R_8F_E5M2}}) {
    EXPECT_EQ(cuda_type(ours), theirs) << name(ours);
  }
#if CUBLAS_VER_MAJOR >= 13
  EXPECT_EQ(kCudaTypes.back(), std::pair(DType::e2m1, int{CUDA_R_4F_E2M1}));
#endif
#else
  GTEST_SKIP() << "cublasLt.h was not found when the tests were built";
#endif
}

TEST(PeerDeclarations, CusparseLtMatches) {
#if defined(CUSPARSELT_VERSION) && CUSPARSELT_VERSION >= 800
#define SIEVEMM_CHECK(result, function, ...)                                                                  \
  EXPECT_EQ(testing::signature(sparse_lt::Functions().function), testing::signature(decltype(&(function)){})) \
      << #function;
  SIEVEMM_CUSPARSELT_FUNCTIONS(SIEVEMM_CHECK)
#undef SIEVEMM_CHECK
#define SIEVEMM_CHECK(name, vendor_name, value) EXPECT_EQ(sparse_lt::name, vendor_name);
  SIEVEMM_CUSPARSELT_CONSTANTS(SIEVEMM_CHECK)
#undef SIEVEMM_CHECK
  const auto room = []<class T>(T) { return std::pair(sizeof(T), alignof(T)); };
  for (const auto& theirs :
       {room(cusparseLtHandle_t()), room(cusparseLtMatDescriptor_t()), room(cusparseLtMatmulDescriptor_t()),
        room(cusparseLtMatmulAlgSelection_t()), room(cusparseLtMatmulPlan_t())}) {
    EXPECT_EQ(room(sparse_lt::Opaque()), theirs);
  }
#else
  GTEST_SKIP()
      << "cusparseLt.h 0.8 or later was not found when the tests were built: set SIEVEMM_CUSPARSELT_INCLUDE_DIR";
#endif
}

TEST(PeerDeclarations, CusparseMatches) {
#if defined(CUSPARSE_VERSION) && CUSPARSE_VERSION >= 12300
#define SIEVEMM_CHECK(result, function, ...) \
  EXPECT_EQ(testing::signature(sparse::Functions().function), testing::signature(decltype(&(function)){})) << #function;
  SIEVEMM_CUSPARSE_FUNCTIONS(SIEVEMM_CHECK)
#undef SIEVEMM_CHECK
#define SIEVEMM_CHECK(name, vendor_name, value) EXPECT_EQ(sparse::name, vendor_name);
  SIEVEMM_CUSPARSE_CONSTANTS(SIEVEMM_CHECK)
#undef SIEVEMM_CHECK
#else
  GTEST_SKIP() << "cusparse.h of CUDA 12.4 or later was not found when the tests were built";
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
