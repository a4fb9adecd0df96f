#pragma once

namespace sievemm::cli {

/// When memory runs out, OpenMP and OpenBLAS call exit(1), which would pass for a verdict, and a destructor that
/// allocates aborts. While this object lives, both end with Status::system_failure instead.
class SuddenEndIsFailure {
 public:
  SuddenEndIsFailure();
  SuddenEndIsFailure(const SuddenEndIsFailure&) = delete;
  SuddenEndIsFailure& operator=(const SuddenEndIsFailure&) = delete;
  ~SuddenEndIsFailure();
};

}  // namespace sievemm::cli
