#pragma once

#include <stdexcept>

namespace sievemm {

/// Base of all that sievemm throws. A message gives the value at fault, the rule it breaks and a remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's arguments or files break a rule. The command exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The device or the system failed. The command exits with status 3.
class SystemError : public Error {
 public:
  using Error::Error;
};

}  // namespace sievemm
