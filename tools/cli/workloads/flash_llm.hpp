#pragma once

#include <string>
#include <vector>

#include "cli/workloads/workload.hpp"

namespace sievemm::cli {

/// Reads M K N SPARSITY SPLITK, the arguments of Flash-LLM's spmm_test, as the flags that mean the same. Without any,
/// it does nothing.
void read_flash_llm_arguments(const std::vector<std::string>& words, Workload& workload, Placement& placement);

}  // namespace sievemm::cli
