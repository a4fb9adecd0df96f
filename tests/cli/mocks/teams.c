// Preloaded, it counts the parallel regions that get several threads.
#define _GNU_SOURCE
#include <dlfcn.h>

int mock_teams;

// Python loads OpenMP with its extension, where RTLD_NEXT does not look.
static void* of_openmp(const char* name) { return dlsym(dlopen("libgomp.so.1", RTLD_NOW), name); }

void GOMP_parallel(void (*work)(void*), void* data, unsigned threads, unsigned flags) {
  if (threads != 1 && !((int (*)(void))of_openmp("omp_in_parallel"))()) ++mock_teams;
  ((__typeof__(&GOMP_parallel))of_openmp("GOMP_parallel"))(work, data, threads, flags);
}
