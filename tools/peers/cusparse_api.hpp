// The part of cuSPARSE's generic interface that the benchmark uses, as it is from CUDA 12.4 on.
// tests/peers/declarations_test.cpp checks all of it against cusparse.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "sievemm/device.hpp"

namespace sievemm::peers::sparse {

using Status = int;
using Handle = void*;  ///< the library's, or a descriptor

// X(our name, the vendor's name, value)
#define SIEVEMM_CUSPARSE_CONSTANTS(X)               \
  X(kSuccess, CUSPARSE_STATUS_SUCCESS, 0)           \
  X(kMajorVersion, MAJOR_VERSION, 0)                \
  X(kMinorVersion, MINOR_VERSION, 1)                \
  X(kPatchLevel, PATCH_LEVEL, 2)                    \
  X(kColumnMajor, CUSPARSE_ORDER_COL, 1)            \
  X(kRowMajor, CUSPARSE_ORDER_ROW, 2)               \
  X(kAsStored, CUSPARSE_OPERATION_NON_TRANSPOSE, 0) \
  X(kIndex32, CUSPARSE_INDEX_32I, 2)                \
  X(kFromZero, CUSPARSE_INDEX_BASE_ZERO, 0)         \
  X(kVectorAlgorithm1, CUSPARSE_SPMV_CSR_ALG1, 2)   \
  X(kVectorAlgorithm2, CUSPARSE_SPMV_CSR_ALG2, 3)   \
  X(kMatrixAlgorithm1, CUSPARSE_SPMM_CSR_ALG1, 4)   \
  X(kMatrixAlgorithm2, CUSPARSE_SPMM_CSR_ALG2, 6)   \
  X(kMatrixAlgorithm3, CUSPARSE_SPMM_CSR_ALG3, 12)

#define SIEVEMM_DECLARE(name, vendor_name, value) inline constexpr int name = value;
SIEVEMM_CUSPARSE_CONSTANTS(SIEVEMM_DECLARE)
#undef SIEVEMM_DECLARE

// X(result, function, parameters...)
#define SIEVEMM_CUSPARSE_FUNCTIONS(X)                                                                                 \
  X(Status, cusparseGetProperty, int, int*)                                                                           \
  X(const char*, cusparseGetErrorString, Status)                                                                      \
  X(Status, cusparseCreate, Handle*)                                                                                  \
  X(Status, cusparseDestroy, Handle)                                                                                  \
  X(Status, cusparseSetStream, Handle, Stream)                                                                        \
  X(Status, cusparseCreateCsr, Handle*, std::int64_t, std::int64_t, std::int64_t, void*, void*, void*, int, int, int, \
    int)                                                                                                              \
  X(Status, cusparseDestroySpMat, Handle)                                                                             \
  X(Status, cusparseCreateDnVec, Handle*, std::int64_t, const void*, int)                                             \
  X(Status, cusparseDnVecSetValues, Handle, const void*)                                                              \
  X(Status, cusparseDestroyDnVec, Handle)                                                                             \
  X(Status, cusparseCreateDnMat, Handle*, std::int64_t, std::int64_t, std::int64_t, const void*, int, int)            \
  X(Status, cusparseDnMatSetValues, Handle, const void*)                                                              \
  X(Status, cusparseDestroyDnMat, Handle)                                                                             \
  X(Status, cusparseSpMV_bufferSize, Handle, int, const void*, Handle, Handle, const void*, Handle, int, int,         \
    std::size_t*)                                                                                                     \
  X(Status, cusparseSpMV_preprocess, Handle, int, const void*, Handle, Handle, const void*, Handle, int, int, void*)  \
  X(Status, cusparseSpMV, Handle, int, const void*, Handle, Handle, const void*, Handle, int, int, void*)             \
  X(Status, cusparseSpMM_bufferSize, Handle, int, int, const void*, Handle, Handle, const void*, Handle, int, int,    \
    std::size_t*)                                                                                                     \
  X(Status, cusparseSpMM_preprocess, Handle, int, int, const void*, Handle, Handle, const void*, Handle, int, int,    \
    void*)                                                                                                            \
  X(Status, cusparseSpMM, Handle, int, int, const void*, Handle, Handle, const void*, Handle, int, int, void*)

struct Functions {
#define SIEVEMM_DECLARE(result, function, ...) result (*function)(__VA_ARGS__) = nullptr;
  SIEVEMM_CUSPARSE_FUNCTIONS(SIEVEMM_DECLARE)  // NOLINT(bugprone-macro-parentheses)
#undef SIEVEMM_DECLARE
  std::string version;
};

/// The library, loaded on first use. Throws SystemError where there is none. Loading needs no GPU.
const Functions& library();

}  // namespace sievemm::peers::sparse
