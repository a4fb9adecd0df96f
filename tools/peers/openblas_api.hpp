// The part of OpenBLAS's interface that the benchmark uses, in its usual build with 32-bit sizes.
// tests/peers/declarations_test.cpp checks it against cblas.h.
#pragma once

namespace sievemm::peers::blas {

constexpr int kRowMajor = 101;
constexpr int kAsStored = 111;
constexpr int kTransposed = 112;

struct Functions {
  void (*cblas_sgemm)(int, int, int, int, int, int, float, const float*, int, const float*, int, float, float*,
                      int) = nullptr;
  void (*cblas_sgemv)(int, int, int, int, float, const float*, int, const float*, int, float, float*, int) = nullptr;
  void (*openblas_set_num_threads)(int) = nullptr;
  char* (*openblas_get_corename)() = nullptr;
};

}  // namespace sievemm::peers::blas
