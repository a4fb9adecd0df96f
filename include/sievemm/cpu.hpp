#pragma once

#include <string>

namespace sievemm {

/// What a product on the CPU runs on.
struct CpuInfo {
  std::string name;             ///< the processor's own, or "unknown processor"
  int threads = 0;              ///< the most that a plan uses unless it is given a count
  std::string instruction_set;  ///< "avx512", "avx2" or "portable": the best here that SIEVEMM_CPU_ISA allows
};

/// Throws InputError if SIEVEMM_CPU_ISA names no instruction set.
CpuInfo cpu_info();

}  // namespace sievemm
