// NVIDIA's cuSPARSELt, from 0.8 on.
#pragma once

#include <string>

#include "cusparselt_abi.hpp"

namespace sievemm::sparse_lt {

struct Functions {
#define SIEVEMM_DECLARE(result, function, ...) result (*function)(__VA_ARGS__) = nullptr;
  SIEVEMM_CUSPARSELT_FUNCTIONS(SIEVEMM_DECLARE)  // NOLINT(bugprone-macro-parentheses)
#undef SIEVEMM_DECLARE
  std::string version;
};

/// The library, loaded on first use. Throws SystemError where there is none, or only an old one. Loading needs no GPU.
const Functions& library();

}  // namespace sievemm::sparse_lt
