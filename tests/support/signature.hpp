#pragma once

#include <string>
#include <type_traits>

namespace sievemm::testing {

/// Integers, enumerations and pointers all travel in integer registers, so only their size tells them apart.
template <class T>
std::string passed_as() {
  if constexpr (std::is_void_v<T>) {
    return "void";
  } else {
    return (std::is_floating_point_v<T> ? "float" : "integer") + std::to_string(8 * sizeof(T));
  }
}

/// Two C functions with the same signature() are called alike.
template <class Result, class... Parameters>
std::string signature(Result (* /*function*/)(Parameters...)) {
  return (passed_as<Result>() + ... + (" " + passed_as<Parameters>()));
}

}  // namespace sievemm::testing
