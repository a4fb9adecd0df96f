#pragma once

#include <omp.h>

#include "cli/command.hpp"
#include "cli/parse.hpp"

namespace sievemm::cli {

/// Sets OpenMP's count, so that it holds for all that the command does on the CPU, and not only for a product.
inline Option threads_option() {
  return {"--threads", "N", "Threads on the CPU; as OMP_NUM_THREADS says unless given",
          [](const std::string& text) { omp_set_num_threads(parse_threads(text)); }};
}

}  // namespace sievemm::cli
