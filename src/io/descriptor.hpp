#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace sievemm::io {

/// Why the last system call failed.
inline std::string system_reason() { return std::generic_category().message(errno); }

/// Closes a file descriptor. A negative one is the result of a failed open().
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace sievemm::io
