#pragma once

#include <string_view>

#include "core/fail.hpp"
#include "core/printable.hpp"

namespace sievemm {

/// Runs `work`, and puts "`subject`: " before the message of any error of ours that it throws. Both may
/// quote a file, so they are escaped.
template <class Work>
auto about(std::string_view subject, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    refuse("{}: {}", printable(subject), printable(error.what()));
  } catch (const SystemError& error) {
    fail("{}: {}", printable(subject), printable_lines(error.what()));  // a compiler's log has many lines
  }
}

}  // namespace sievemm
