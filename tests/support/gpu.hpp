#pragma once

#include <gtest/gtest.h>

#include "cuda/jit/nvrtc.hpp"
#include "sievemm/device.hpp"
#include "sievemm/error.hpp"

namespace sievemm::testing {

/// Tests that run kernels. Without a usable GPU they count as skipped, with the reason.
class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = why_unusable(cuda()); !why.empty()) GTEST_SKIP() << why;
  }
};

/// Tests that only compile kernels, which needs NVRTC but no GPU.
class CompilerTest : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      gpu::nvrtc_version();
    } catch (const SystemError& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

}  // namespace sievemm::testing
