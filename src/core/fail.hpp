#pragma once

#include <fmt/core.h>

#include <utility>

#include "sievemm/error.hpp"

namespace sievemm {

/// Throws InputError. Say what was being done, the value, the rule it breaks and the remedy.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws SystemError.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw SystemError(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace sievemm
