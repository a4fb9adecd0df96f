#pragma once

#include <gmock/gmock.h>

#include "sievemm/error.hpp"

namespace sievemm::testing {

/// Matches a callable that throws InputError with every one of `parts` in its message.
template <class... Parts>
auto is_refused_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<InputError>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace sievemm::testing
