#pragma once

#include <string_view>

#include "core/fail.hpp"

namespace sievemm {

/// Runs `work`, and puts "`subject`: " before the message of any error of ours that it throws.
template <class Work>
auto about(std::string_view subject, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    refuse("{}: {}", subject, error.what());
  } catch (const SystemError& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace sievemm
