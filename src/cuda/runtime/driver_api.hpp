// The part of the CUDA driver's interface that sievemm uses, declared here so that building needs no toolkit.
// tests/cuda/declarations_test.cpp checks all of it against cuda.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sievemm/device.hpp"

namespace sievemm::gpu::cu {

using Result = int;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;
using MemoryPool = struct OpaqueMemoryPool*;
using UserObject = struct OpaqueUserObject*;

// X(our name, cuda.h's name, value)
#define SIEVEMM_DRIVER_CONSTANTS(X)                                               \
  X(kSuccess, CUDA_SUCCESS, 0)                                                    \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                    \
  X(kNotSupported, CUDA_ERROR_NOT_SUPPORTED, 801)                                 \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)               \
  X(kMemoryKilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                  \
  X(kMemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)              \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)           \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)           \
  X(kHasMemoryPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)             \
  X(kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)   \
  X(kSharedMemoryCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9) \
  X(kLaunchClusterSize, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                 \
  X(kLaunchWithPdl, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)     \
  X(kStreamNonBlocking, CU_STREAM_NON_BLOCKING, 1)                                \
  X(kCaptureGlobal, CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                             \
  X(kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                           \
  X(kCapturing, CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                               \
  X(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING, 2)                              \
  X(kObjectWithoutSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                     \
  X(kObjectMoves, CU_GRAPH_USER_OBJECT_MOVE, 1)                                   \
  X(kAllocationPinned, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                          \
  X(kLocationDevice, CU_MEM_LOCATION_TYPE_DEVICE, 1)                              \
  X(kPoolReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                  \
  X(kMapUint8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                  \
  X(kMapUint32, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                \
  X(kMapUint16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                \
  X(kMapNoInterleave, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                           \
  X(kMapSwizzle32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                  \
  X(kMapSwizzle64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                  \
  X(kMapSwizzle128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                \
  X(kMapPromote128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                        \
  X(kMapFillZeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)

#define SIEVEMM_DECLARE(name, vendor_name, value) inline constexpr int name = value;
SIEVEMM_DRIVER_CONSTANTS(SIEVEMM_DECLARE)
#undef SIEVEMM_DECLARE

// NOLINTBEGIN(modernize-avoid-c-arrays): these mirror C structures
struct LaunchAttribute {
  int id = 0;
  alignas(8) unsigned value[16] = {};
};

struct LaunchConfig {
  unsigned grid[3] = {1, 1, 1};
  unsigned block[3] = {1, 1, 1};
  unsigned shared_bytes = 0;
  Stream stream = nullptr;
  LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct PoolProperties {
  int allocation_type = 0;
  int handle_types = 0;
  int location_type = 0;
  int location_id = 0;
  std::uint64_t reserved[9] = {};
};
// NOLINTEND(modernize-avoid-c-arrays)

// X(function, the suffix of the version that we call, parameters...). All return a Result. Device pointers are void*.
#define SIEVEMM_DRIVER_FUNCTIONS(X)                                                                                 \
  X(cuInit, "", unsigned)                                                                                           \
  X(cuDriverGetVersion, "", int*)                                                                                   \
  X(cuGetErrorString, "", Result, const char**)                                                                     \
  X(cuDeviceGetCount, "", int*)                                                                                     \
  X(cuDeviceGet, "", int*, int)                                                                                     \
  X(cuDeviceGetName, "", char*, int, int)                                                                           \
  X(cuDeviceGetAttribute, "", int*, int, int)                                                                       \
  X(cuDeviceTotalMem, "_v2", std::size_t*, int)                                                                     \
  X(cuDevicePrimaryCtxRetain, "", Context*, int)                                                                    \
  X(cuCtxPushCurrent, "_v2", Context)                                                                               \
  X(cuCtxPopCurrent, "_v2", Context*)                                                                               \
  X(cuCtxGetCurrent, "", Context*)                                                                                  \
  X(cuCtxGetDevice, "", int*)                                                                                       \
  X(cuCtxSynchronize, "", void)                                                                                     \
  X(cuMemAlloc, "_v2", void**, std::size_t)                                                                         \
  X(cuMemFree, "_v2", void*)                                                                                        \
  X(cuMemPoolCreate, "", MemoryPool*, const PoolProperties*)                                                        \
  X(cuMemPoolSetAttribute, "", MemoryPool, int, void*)                                                              \
  X(cuMemAllocFromPoolAsync, "", void**, std::size_t, MemoryPool, Stream)                                           \
  X(cuMemFreeAsync, "", void*, Stream)                                                                              \
  X(cuMemcpyAsync, "", void*, const void*, std::size_t, Stream)                                                     \
  X(cuMemsetD8Async, "", void*, unsigned char, std::size_t, Stream)                                                 \
  X(cuModuleLoadData, "", Module*, const void*)                                                                     \
  X(cuModuleGetFunction, "", Function*, Module, const char*)                                                        \
  X(cuFuncSetAttribute, "", Function, int, int)                                                                     \
  X(cuLaunchKernelEx, "", const LaunchConfig*, Function, void**, void**)                                            \
  X(cuTensorMapEncodeTiled, "", void*, int, std::uint32_t, const void*, const std::uint64_t*, const std::uint64_t*, \
    const std::uint32_t*, const std::uint32_t*, int, int, int, int)                                                 \
  X(cuStreamCreate, "", Stream*, unsigned)                                                                          \
  X(cuStreamDestroy, "_v2", Stream)                                                                                 \
  X(cuStreamSynchronize, "", Stream)                                                                                \
  X(cuStreamGetCtx, "", Stream, Context*)                                                                           \
  X(cuStreamWaitEvent, "", Stream, Event, unsigned)                                                                 \
  X(cuStreamGetCaptureInfo, "_v2", Stream, int*, std::uint64_t*, Graph*, const void**, std::size_t*)                \
  X(cuThreadExchangeStreamCaptureMode, "", int*)                                                                    \
  X(cuUserObjectCreate, "", UserObject*, void*, void (*)(void*), unsigned, unsigned)                                \
  X(cuGraphRetainUserObject, "", Graph, UserObject, unsigned, unsigned)                                             \
  X(cuStreamBeginCapture, "_v2", Stream, int)                                                                       \
  X(cuStreamEndCapture, "", Stream, Graph*)                                                                         \
  X(cuGraphInstantiateWithFlags, "", GraphExec*, Graph, unsigned long long)                                         \
  X(cuGraphLaunch, "", GraphExec, Stream)                                                                           \
  X(cuGraphExecDestroy, "", GraphExec)                                                                              \
  X(cuGraphDestroy, "", Graph)                                                                                      \
  X(cuEventCreate, "", Event*, unsigned)                                                                            \
  X(cuEventDestroy, "_v2", Event)                                                                                   \
  X(cuEventRecord, "", Event, Stream)                                                                               \
  X(cuEventQuery, "", Event)                                                                                        \
  X(cuEventElapsedTime, "", float*, Event, Event)

struct Functions {
#define SIEVEMM_DECLARE(function, version, ...) Result (*function)(__VA_ARGS__) = nullptr;
  SIEVEMM_DRIVER_FUNCTIONS(SIEVEMM_DECLARE)  // NOLINT(bugprone-macro-parentheses)
#undef SIEVEMM_DECLARE
};

}  // namespace sievemm::gpu::cu
