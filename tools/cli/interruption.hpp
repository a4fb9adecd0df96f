#pragma once

#include <vector>

namespace sievemm::cli {

/// Holds back Ctrl-C and SIGTERM, so that gigabytes of unfinished output are removed first. A second signal, a
/// second or more later, is not held.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  /// Delivers the signal that it held.
  ~Interruption();

  /// Throws if one has come, to unwind the stack.
  static void check();
  /// Whether one has come. It is then not delivered: the command reports what it has, and ends with
  /// Status::interrupted.
  static bool take();

 private:
  std::vector<int> held_;
};

}  // namespace sievemm::cli
