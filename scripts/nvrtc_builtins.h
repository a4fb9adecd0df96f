// What NVRTC declares by itself, so that clang-tidy can read the kernels without a CUDA toolkit.
#pragma once
#pragma clang system_header

#define __CUDACC_RTC__ 1
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __grid_constant__ __attribute__((grid_constant))
#define __forceinline__ __inline__ __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

#include <__clang_cuda_builtin_vars.h>

// The kernels are compiled with --device-as-default-execution-space.
#pragma clang force_cuda_host_device begin

extern "C" {
void* memcpy(void*, const void*, decltype(sizeof 0));
double erfc(double);
double exp(double);
double fabs(double);
double fmax(double, double);
double fmin(double, double);
float fmaxf(float, float);
float fminf(float, float);
float fmaf(float, float, float);
float erff(float);
double rint(double);
double round(double);
double ceil(double);
double floor(double);
double sqrt(double);
}

struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
struct float2 { float x, y; };
struct float4 { float x, y, z, w; };

unsigned min(unsigned, unsigned);
unsigned max(unsigned, unsigned);
int min(int, int);
int max(int, int);
long long min(long long, long long);
int atomicMax(int*, int);
int __ffs(int);
int __popc(unsigned);
void __assertfail(const char*, const char*, unsigned, const char*, decltype(sizeof 0));
unsigned __funnelshift_l(unsigned, unsigned, unsigned);
unsigned __funnelshift_r(unsigned, unsigned, unsigned);
float __expf(float);
float __fdividef(float, float);
float __uint_as_float(unsigned);
unsigned __float_as_uint(float);
float __int_as_float(int);
int __float_as_int(float);
unsigned __vmaxu2(unsigned, unsigned);
decltype(sizeof 0) __cvta_generic_to_shared(const void*);
void __syncwarp(unsigned = ~0U);
bool __all_sync(unsigned, bool);
bool __any_sync(unsigned, bool);
unsigned __ballot_sync(unsigned, bool);
unsigned __reduce_add_sync(unsigned, unsigned);
unsigned __reduce_max_sync(unsigned, unsigned);
int __syncthreads_or(int);
unsigned __shfl_xor_sync(unsigned, unsigned, int);
unsigned __shfl_up_sync(unsigned, unsigned, unsigned);
unsigned __match_any_sync(unsigned, unsigned);
void __threadfence();
void __trap();
unsigned atomicAdd(unsigned*, unsigned);
float __int2float_rn(int);
void __nanosleep(unsigned);
unsigned long long atomicAdd(unsigned long long*, unsigned long long);
template <class Value>
Value __ldg(const Value*);
template <class Value>
Value __shfl_sync(unsigned, Value, int);
