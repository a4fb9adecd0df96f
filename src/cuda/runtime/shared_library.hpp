#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sievemm {

/// A library opened at run time. It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Throws SystemError for a library that won't do.
  using Check = std::function<void(const SharedLibrary&)>;

  /// Opens the first candidate that loads and passes the check: a path, or a name for the loader to find. Throws
  /// SystemError with the reason for the first that failed the check, or else with the loader's for the first of all.
  explicit SharedLibrary(const std::vector<std::string>& candidates, const Check& check = {});

  /// Points `function` at the symbol. Throws SystemError if the library lacks it.
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find(symbol));
  }

  /// The file that the loader opened.
  std::string path() const;

 private:
  void* find(const char* symbol) const;

  void* handle_ = nullptr;
};

/// Where a library of the CUDA toolkit, such as "libnvrtc", may be, in order: in `first_folders` or on the loader's
/// path, version 13 before 12; in $CUDA_HOME, in /usr/local/cuda*, and at `last_files`. Both lists are separated by
/// colons.
std::vector<std::string> toolkit_candidates(const std::string& stem, const std::string& last_files,
                                            const std::string& first_folders = {});

}  // namespace sievemm
