// The part of cuBLASLt's interface that the benchmark uses, declared here so that building needs no toolkit.
// tests/peers/declarations_test.cpp checks all of it against cublasLt.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "sievemm/device.hpp"

namespace sievemm::peers::lt {

using Status = int;
using Handle = void*;  ///< of the library, an operation, a matrix layout or a preference

// X(our name, the vendor's name, value)
#define SIEVEMM_CUBLASLT_CONSTANTS(X)                             \
  X(kSuccess, CUBLAS_STATUS_SUCCESS, 0)                           \
  X(kComputeF32, CUBLAS_COMPUTE_32F, 68)                          \
  X(kComputeS32, CUBLAS_COMPUTE_32I, 72)                          \
  X(kComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)               \
  X(kFastAccumulation, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 25)       \
  X(kTranspose, CUBLAS_OP_T, 1)                                   \
  X(kOperationOnA, CUBLASLT_MATMUL_DESC_TRANSA, 3)                \
  X(kOperationOnB, CUBLASLT_MATMUL_DESC_TRANSB, 4)                \
  X(kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)           \
  X(kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(kMaxWorkspaceBytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)

#define SIEVEMM_DECLARE(name, vendor_name, value) inline constexpr int name = value;
SIEVEMM_CUBLASLT_CONSTANTS(SIEVEMM_DECLARE)
#undef SIEVEMM_DECLARE

using Algorithm = std::array<std::uint64_t, 8>;

struct Choice {
  Algorithm algorithm{};
  std::size_t workspace_bytes = 0;
  Status status = kSuccess;
  float waves = 0;
  std::array<int, 4> reserved{};
};

// X(result, function, parameters...)
#define SIEVEMM_CUBLASLT_FUNCTIONS(X)                                                                             \
  X(std::size_t, cublasLtGetVersion, void)                                                                        \
  X(const char*, cublasLtGetStatusString, Status)                                                                 \
  X(Status, cublasLtCreate, Handle*)                                                                              \
  X(Status, cublasLtDestroy, Handle)                                                                              \
  X(Status, cublasLtMatmulDescCreate, Handle*, int, int)                                                          \
  X(Status, cublasLtMatmulDescSetAttribute, Handle, int, const void*, std::size_t)                                \
  X(Status, cublasLtMatmulDescDestroy, Handle)                                                                    \
  X(Status, cublasLtMatrixLayoutCreate, Handle*, int, std::uint64_t, std::uint64_t, std::int64_t)                 \
  X(Status, cublasLtMatrixLayoutSetAttribute, Handle, int, const void*, std::size_t)                              \
  X(Status, cublasLtMatrixLayoutDestroy, Handle)                                                                  \
  X(Status, cublasLtMatmulPreferenceCreate, Handle*)                                                              \
  X(Status, cublasLtMatmulPreferenceSetAttribute, Handle, int, const void*, std::size_t)                          \
  X(Status, cublasLtMatmulPreferenceDestroy, Handle)                                                              \
  X(Status, cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Choice*, \
    int*)                                                                                                         \
  X(Status, cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*, Handle, const void*,   \
    const void*, Handle, void*, Handle, const Algorithm*, void*, std::size_t, Stream)

struct Functions {
#define SIEVEMM_DECLARE(result, function, ...) result (*function)(__VA_ARGS__) = nullptr;
  SIEVEMM_CUBLASLT_FUNCTIONS(SIEVEMM_DECLARE)  // NOLINT(bugprone-macro-parentheses)
#undef SIEVEMM_DECLARE
};

/// The library, loaded on first use. Throws SystemError where there is none. Loading needs no GPU.
const Functions& library();

}  // namespace sievemm::peers::lt
