// Preloaded into a command, it makes `new` fail inside every parallel region, and says so on standard error.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int omp_in_parallel(void);
void throw_bad_alloc(void) __asm__("_ZSt17__throw_bad_allocv");
void* operator_new(size_t bytes) __asm__("_Znwm");

void* operator_new(size_t bytes) {
  if (omp_in_parallel()) {
    fputs("starved\n", stderr);
    throw_bad_alloc();
  }
  return ((__typeof__(&operator_new))dlsym(RTLD_NEXT, "_Znwm"))(bytes);
}
