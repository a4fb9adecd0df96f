// A CUDA driver with one H100 whose memory is the host's and whose kernels do nothing. It loads only what nvrtc.c made
// for that kernel. The functions that are not here are generated, and just succeed.
#include <stdlib.h>
#include <string.h>

enum { kOutOfMemory = 2, kInvalidImage = 200, kNotSupported = 801, kRelaxed = 2 };

// Tests in Python read and set these.
int mock_queued_launches, mock_allocations, mock_is_capturing, mock_capture_is_broken;

static __thread void* contexts[16];
static __thread int depth, capture_mode;

static int setting(const char* name, int usual) { return getenv(name) != NULL ? atoi(getenv(name)) : usual; }

int cuInit(unsigned flags) { return setting("MOCK_INIT_RESULT", 0); }
int cuDriverGetVersion(int* version) { return *version = setting("MOCK_DRIVER_VERSION", 13000), 0; }
int cuGetErrorString(int result, const char** text) { return *text = "the driver's own words", 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGetName(char* name, int room, int device) { return strncpy(name, "Mock H100", room), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = (size_t)80 << 30, 0; }

int cuDeviceGetAttribute(int* value, int which, int device) {
  const int capability = setting("MOCK_CAPABILITY", 90);
  const int values[256] = {[16] = 132,
                           [36] = 2619000,
                           [37] = 5120,
                           [75] = capability / 10,
                           [76] = capability % 10,
                           [115] = setting("MOCK_HAS_POOLS", 1)};
  return *value = values[which], 0;
}

int cuDevicePrimaryCtxRetain(void** context, int device) { return *context = &mock_allocations, 0; }
int cuCtxPushCurrent_v2(void* context) { return contexts[++depth] = context, 0; }
int cuCtxPopCurrent_v2(void** context) { return *context = contexts[depth--], 0; }
int cuCtxGetCurrent(void** context) { return *context = contexts[depth], 0; }
int cuCtxGetDevice(int* device) { return *device = 0, 0; }

// A stream points at its context.
int cuStreamCreate(void*** stream) { return *stream = malloc(sizeof **stream), **stream = contexts[depth], 0; }
int cuStreamDestroy_v2(void** stream) { return *stream = NULL, free(stream), 0; }
int cuStreamGetCtx(void** stream, void** context) { return *context = *stream, 0; }

int cuLaunchKernelEx(void) { return ++mock_queued_launches, 0; }
int cuStreamSynchronize(void* stream) { return mock_queued_launches = 0; }
int cuCtxSynchronize(void) { return mock_capture_is_broken |= mock_is_capturing, mock_queued_launches = 0; }

int cuThreadExchangeStreamCaptureMode(int* mode) {
  const int before = capture_mode;
  return capture_mode = *mode, *mode = before, 0;
}

static void note_unsafe_call(void) { mock_capture_is_broken |= mock_is_capturing && capture_mode != kRelaxed; }

int cuMemPoolCreate(void** pool) { return *pool = &mock_allocations, setting("MOCK_HAS_POOLS", 1) ? 0 : kNotSupported; }

int cuMemAlloc_v2(void** memory, size_t bytes) {
  note_unsafe_call();
  ++mock_allocations;
  if (setting("MOCK_MEMORY_IS_FULL", 0) || posix_memalign(memory, 256, bytes) != 0) return kOutOfMemory;
  return memset(*memory, 0, bytes), 0;
}

int cuMemAllocFromPoolAsync(void** memory, size_t bytes, void* pool, void* stream) {
  return setting("MOCK_HAS_POOLS", 1) ? cuMemAlloc_v2(memory, bytes) : kNotSupported;
}

int cuMemFree_v2(void* memory) { return note_unsafe_call(), free(memory), mock_queued_launches = 0; }
int cuMemFreeAsync(void* memory, void* stream) { return free(memory), 0; }
int cuMemcpyAsync(void* to, const void* from, size_t bytes, void* stream) { return memmove(to, from, bytes), 0; }
int cuModuleLoadData(const char** module, const char* image) { return *module = image, 0; }

int cuModuleGetFunction(const void** function, const char* module, const char* name) {
  return *function = module, strcmp(module, name) == 0 ? 0 : kInvalidImage;
}
