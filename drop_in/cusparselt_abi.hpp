// The binary interface of cuSPARSELt 0.8, which the drop-in has and the benchmark calls.
// tests/peers/declarations_test.cpp checks all of it against NVIDIA's cusparseLt.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "sievemm/device.hpp"

namespace sievemm::sparse_lt {

using Status = int;

/// The handle, a descriptor, a selection or a plan. They point at each other, so none may move once it is set up.
struct alignas(16) Opaque {
  std::array<std::uint8_t, 512> bytes{};
};

/// No status of NVIDIA's. Only the drop-in has a name for it, and it is this.
inline constexpr Status kWhoseStatus = 0x5133;
inline constexpr const char* kDropInName = "sievemm";

// X(our name, the vendor's name, value)
#define SIEVEMM_CUSPARSELT_CONSTANTS(X)                             \
  X(kSuccess, CUSPARSE_STATUS_SUCCESS, 0)                           \
  X(kNotInitialized, CUSPARSE_STATUS_NOT_INITIALIZED, 1)            \
  X(kAllocationFailed, CUSPARSE_STATUS_ALLOC_FAILED, 2)             \
  X(kInvalidValue, CUSPARSE_STATUS_INVALID_VALUE, 3)                \
  X(kInternalError, CUSPARSE_STATUS_INTERNAL_ERROR, 7)              \
  X(kNotSupported, CUSPARSE_STATUS_NOT_SUPPORTED, 10)               \
  X(kMajorVersion, MAJOR_VERSION, 0)                                \
  X(kMinorVersion, MINOR_VERSION, 1)                                \
  X(kPatchLevel, PATCH_LEVEL, 2)                                    \
  X(kColumnMajor, CUSPARSE_ORDER_COL, 1)                            \
  X(kRowMajor, CUSPARSE_ORDER_ROW, 2)                               \
  X(kAsStored, CUSPARSE_OPERATION_NON_TRANSPOSE, 0)                 \
  X(kTransposed, CUSPARSE_OPERATION_TRANSPOSE, 1)                   \
  X(kHalfZeros, CUSPARSELT_SPARSITY_50_PERCENT, 0)                  \
  X(kComputeS32, CUSPARSE_COMPUTE_32I, 0)                           \
  X(kComputeF16, CUSPARSE_COMPUTE_16F, 1)                           \
  X(kComputeF32, CUSPARSE_COMPUTE_32F, 2)                           \
  X(kBatchCount, CUSPARSELT_MAT_NUM_BATCHES, 0)                     \
  X(kBatchStride, CUSPARSELT_MAT_BATCH_STRIDE, 1)                   \
  X(kRelu, CUSPARSELT_MATMUL_ACTIVATION_RELU, 0)                    \
  X(kReluBound, CUSPARSELT_MATMUL_ACTIVATION_RELU_UPPERBOUND, 1)    \
  X(kReluThreshold, CUSPARSELT_MATMUL_ACTIVATION_RELU_THRESHOLD, 2) \
  X(kGelu, CUSPARSELT_MATMUL_ACTIVATION_GELU, 3)                    \
  X(kGeluScale, CUSPARSELT_MATMUL_ACTIVATION_GELU_SCALING, 4)       \
  X(kAlphaVector, CUSPARSELT_MATMUL_ALPHA_VECTOR_SCALING, 5)        \
  X(kBetaVector, CUSPARSELT_MATMUL_BETA_VECTOR_SCALING, 6)          \
  X(kBiasStride, CUSPARSELT_MATMUL_BIAS_STRIDE, 7)                  \
  X(kBias, CUSPARSELT_MATMUL_BIAS_POINTER, 8)                       \
  X(kSparseMatrix, CUSPARSELT_MATMUL_SPARSE_MAT_POINTER, 9)         \
  X(kFirstScaleMode, CUSPARSELT_MATMUL_A_SCALE_MODE, 10)            \
  X(kFirstScale, CUSPARSELT_MATMUL_A_SCALE_POINTER, 15)             \
  X(kLastScale, CUSPARSELT_MATMUL_D_OUT_SCALE_POINTER, 19)          \
  X(kNoScale, CUSPARSELT_MATMUL_SCALE_NONE, 0)                      \
  X(kOneScale, CUSPARSELT_MATMUL_MATRIX_SCALE_SCALAR_32F, 1)        \
  X(kDefaultAlgorithm, CUSPARSELT_MATMUL_ALG_DEFAULT, 0)            \
  X(kConfigId, CUSPARSELT_MATMUL_ALG_CONFIG_ID, 0)                  \
  X(kConfigCount, CUSPARSELT_MATMUL_ALG_CONFIG_MAX_ID, 1)           \
  X(kSearchIterations, CUSPARSELT_MATMUL_SEARCH_ITERATIONS, 2)      \
  X(kSplitK, CUSPARSELT_MATMUL_SPLIT_K, 3)                          \
  X(kSplitKMode, CUSPARSELT_MATMUL_SPLIT_K_MODE, 4)                 \
  X(kSplitKBuffers, CUSPARSELT_MATMUL_SPLIT_K_BUFFERS, 5)           \
  X(kInOneKernel, CUSPARSELT_SPLIT_K_MODE_ONE_KERNEL, 1)            \
  X(kStreamK, CUSPARSELT_STREAMK, 6)                                \
  X(kPruneTiles, CUSPARSELT_PRUNE_SPMMA_TILE, 0)                    \
  X(kPruneStrips, CUSPARSELT_PRUNE_SPMMA_STRIP, 1)

#define SIEVEMM_DECLARE(name, vendor_name, value) inline constexpr int name = value;
SIEVEMM_CUSPARSELT_CONSTANTS(SIEVEMM_DECLARE)
#undef SIEVEMM_DECLARE

// X(result, function, parameters...)
#define SIEVEMM_CUSPARSELT_FUNCTIONS(X)                                                                           \
  X(Status, cusparseLtInit, Opaque*)                                                                              \
  X(Status, cusparseLtDestroy, const Opaque*)                                                                     \
  X(Status, cusparseLtGetVersion, const Opaque*, int*)                                                            \
  X(Status, cusparseLtGetProperty, int, int*)                                                                     \
  X(const char*, cusparseLtGetErrorName, Status)                                                                  \
  X(const char*, cusparseLtGetErrorString, Status)                                                                \
  X(Status, cusparseLtDenseDescriptorInit, const Opaque*, Opaque*, std::int64_t, std::int64_t, std::int64_t,      \
    std::uint32_t, int, int)                                                                                      \
  X(Status, cusparseLtStructuredDescriptorInit, const Opaque*, Opaque*, std::int64_t, std::int64_t, std::int64_t, \
    std::uint32_t, int, int, int)                                                                                 \
  X(Status, cusparseLtMatDescriptorDestroy, const Opaque*)                                                        \
  X(Status, cusparseLtMatDescSetAttribute, const Opaque*, Opaque*, int, const void*, std::size_t)                 \
  X(Status, cusparseLtMatDescGetAttribute, const Opaque*, const Opaque*, int, void*, std::size_t)                 \
  X(Status, cusparseLtMatmulDescriptorInit, const Opaque*, Opaque*, int, int, const Opaque*, const Opaque*,       \
    const Opaque*, const Opaque*, int)                                                                            \
  X(Status, cusparseLtMatmulDescSetAttribute, const Opaque*, Opaque*, int, const void*, std::size_t)              \
  X(Status, cusparseLtMatmulDescGetAttribute, const Opaque*, const Opaque*, int, void*, std::size_t)              \
  X(Status, cusparseLtMatmulAlgSelectionInit, const Opaque*, Opaque*, const Opaque*, int)                         \
  X(Status, cusparseLtMatmulAlgSelectionDestroy, const Opaque*)                                                   \
  X(Status, cusparseLtMatmulAlgSetAttribute, const Opaque*, Opaque*, int, const void*, std::size_t)               \
  X(Status, cusparseLtMatmulAlgGetAttribute, const Opaque*, const Opaque*, int, void*, std::size_t)               \
  X(Status, cusparseLtMatmulPlanInit, const Opaque*, Opaque*, const Opaque*, const Opaque*)                       \
  X(Status, cusparseLtMatmulPlanDestroy, const Opaque*)                                                           \
  X(Status, cusparseLtMatmulGetWorkspace, const Opaque*, const Opaque*, std::size_t*)                             \
  X(Status, cusparseLtMatmul, const Opaque*, const Opaque*, const void*, const void*, const void*, const void*,   \
    const void*, void*, void*, Stream*, std::int32_t)                                                             \
  X(Status, cusparseLtMatmulSearch, const Opaque*, Opaque*, const void*, const void*, const void*, const void*,   \
    const void*, void*, void*, Stream*, std::int32_t)                                                             \
  X(Status, cusparseLtSpMMAPrune, const Opaque*, const Opaque*, const void*, void*, int, Stream)                  \
  X(Status, cusparseLtSpMMAPrune2, const Opaque*, const Opaque*, int, int, const void*, void*, int, Stream)       \
  X(Status, cusparseLtSpMMAPruneCheck, const Opaque*, const Opaque*, const void*, int*, Stream)                   \
  X(Status, cusparseLtSpMMAPruneCheck2, const Opaque*, const Opaque*, int, int, const void*, int*, Stream)        \
  X(Status, cusparseLtSpMMACompressedSize, const Opaque*, const Opaque*, std::size_t*, std::size_t*)              \
  X(Status, cusparseLtSpMMACompressedSize2, const Opaque*, const Opaque*, std::size_t*, std::size_t*)             \
  X(Status, cusparseLtSpMMACompress, const Opaque*, const Opaque*, const void*, void*, void*, Stream)             \
  X(Status, cusparseLtSpMMACompress2, const Opaque*, const Opaque*, int, int, const void*, void*, void*, Stream)

}  // namespace sievemm::sparse_lt
