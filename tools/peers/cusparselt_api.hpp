// The part of cuSPARSELt's interface that the benchmark uses, as it is from 0.8 on.
// tests/peers/declarations_test.cpp checks all of it against cusparseLt.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "sievemm/device.hpp"

namespace sievemm::peers::sparse_lt {

using Status = int;

/// The handle, a descriptor, a selection or a plan. They point at each other, so none may move once it is set up.
struct alignas(16) Opaque {
  std::array<std::uint8_t, 512> bytes{};
};

// X(our name, the vendor's name, value)
#define SIEVEMM_CUSPARSELT_CONSTANTS(X)                  \
  X(kSuccess, CUSPARSE_STATUS_SUCCESS, 0)                \
  X(kMajorVersion, MAJOR_VERSION, 0)                     \
  X(kMinorVersion, MINOR_VERSION, 1)                     \
  X(kPatchLevel, PATCH_LEVEL, 2)                         \
  X(kColumnMajor, CUSPARSE_ORDER_COL, 1)                 \
  X(kRowMajor, CUSPARSE_ORDER_ROW, 2)                    \
  X(kAsStored, CUSPARSE_OPERATION_NON_TRANSPOSE, 0)      \
  X(kTransposed, CUSPARSE_OPERATION_TRANSPOSE, 1)        \
  X(kHalfZeros, CUSPARSELT_SPARSITY_50_PERCENT, 0)       \
  X(kComputeS32, CUSPARSE_COMPUTE_32I, 0)                \
  X(kComputeF32, CUSPARSE_COMPUTE_32F, 2)                \
  X(kDefaultAlgorithm, CUSPARSELT_MATMUL_ALG_DEFAULT, 0) \
  X(kBatchCount, CUSPARSELT_MAT_NUM_BATCHES, 0)          \
  X(kBatchStride, CUSPARSELT_MAT_BATCH_STRIDE, 1)        \
  X(kConfigId, CUSPARSELT_MATMUL_ALG_CONFIG_ID, 0)

#define SIEVEMM_DECLARE(name, vendor_name, value) inline constexpr int name = value;
SIEVEMM_CUSPARSELT_CONSTANTS(SIEVEMM_DECLARE)
#undef SIEVEMM_DECLARE

// X(result, function, parameters...)
#define SIEVEMM_CUSPARSELT_FUNCTIONS(X)                                                                           \
  X(Status, cusparseLtGetProperty, int, int*)                                                                     \
  X(const char*, cusparseLtGetErrorString, Status)                                                                \
  X(Status, cusparseLtInit, Opaque*)                                                                              \
  X(Status, cusparseLtDestroy, const Opaque*)                                                                     \
  X(Status, cusparseLtDenseDescriptorInit, const Opaque*, Opaque*, std::int64_t, std::int64_t, std::int64_t,      \
    std::uint32_t, int, int)                                                                                      \
  X(Status, cusparseLtStructuredDescriptorInit, const Opaque*, Opaque*, std::int64_t, std::int64_t, std::int64_t, \
    std::uint32_t, int, int, int)                                                                                 \
  X(Status, cusparseLtMatDescSetAttribute, const Opaque*, Opaque*, int, const void*, std::size_t)                 \
  X(Status, cusparseLtMatDescriptorDestroy, const Opaque*)                                                        \
  X(Status, cusparseLtMatmulDescriptorInit, const Opaque*, Opaque*, int, int, const Opaque*, const Opaque*,       \
    const Opaque*, const Opaque*, int)                                                                            \
  X(Status, cusparseLtMatmulAlgSelectionInit, const Opaque*, Opaque*, const Opaque*, int)                         \
  X(Status, cusparseLtMatmulAlgGetAttribute, const Opaque*, const Opaque*, int, void*, std::size_t)               \
  X(Status, cusparseLtMatmulAlgSelectionDestroy, const Opaque*)                                                   \
  X(Status, cusparseLtMatmulPlanInit, const Opaque*, Opaque*, const Opaque*, const Opaque*)                       \
  X(Status, cusparseLtMatmulPlanDestroy, const Opaque*)                                                           \
  X(Status, cusparseLtMatmulGetWorkspace, const Opaque*, const Opaque*, std::size_t*)                             \
  X(Status, cusparseLtSpMMACompressedSize, const Opaque*, const Opaque*, std::size_t*, std::size_t*)              \
  X(Status, cusparseLtSpMMACompress, const Opaque*, const Opaque*, const void*, void*, void*, Stream)             \
  X(Status, cusparseLtMatmul, const Opaque*, const Opaque*, const void*, const void*, const void*, const void*,   \
    const void*, void*, void*, Stream*, std::int32_t)                                                             \
  X(Status, cusparseLtMatmulSearch, const Opaque*, Opaque*, const void*, const void*, const void*, const void*,   \
    const void*, void*, void*, Stream*, std::int32_t)

struct Functions {
#define SIEVEMM_DECLARE(result, function, ...) result (*function)(__VA_ARGS__) = nullptr;
  SIEVEMM_CUSPARSELT_FUNCTIONS(SIEVEMM_DECLARE)  // NOLINT(bugprone-macro-parentheses)
#undef SIEVEMM_DECLARE
  std::string version;
};

/// The library, loaded on first use. Throws SystemError where there is none, or only an old one. Loading needs no GPU.
const Functions& library();

}  // namespace sievemm::peers::sparse_lt
