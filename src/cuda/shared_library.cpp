#include "cuda/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace sievemm {

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates) {
  std::string first_reason;
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_reason.empty()) first_reason = dlerror();
  }
  fail("{}", first_reason);
}

std::string SharedLibrary::path() const {
  link_map* map = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return map->l_name;
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail("{} is too old: it lacks {}", path(), symbol);
  return address;
}

std::vector<std::string> toolkit_candidates(const std::string& stem) {
  std::vector<std::string> folders{""};  // the loader's own path
  if (const std::string home = environment("CUDA_HOME"); !home.empty()) folders.push_back(home + "/lib64/");
  folders.emplace_back("/usr/local/cuda/lib64/");
  std::vector<std::string> candidates;
  for (const std::string& folder : folders) {
    for (const int major : {13, 12}) candidates.push_back(fmt::format("{}{}.so.{}", folder, stem, major));
  }
  return candidates;
}

}  // namespace sievemm
