#pragma once

#include <string>
#include <vector>

namespace sievemm {

/// A library opened at run time. It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Opens the first candidate that loads: a path, or a name for the loader to find. Throws SystemError with the
  /// loader's reason for the first of them.
  explicit SharedLibrary(const std::vector<std::string>& candidates);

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

/// Where a library of the CUDA toolkit, such as "libnvrtc", may be: on the loader's path, in $CUDA_HOME or in
/// /usr/local/cuda.
std::vector<std::string> toolkit_candidates(const std::string& stem);

}  // namespace sievemm
