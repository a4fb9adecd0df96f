#include "cuda/runtime/shared_library.hpp"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <array>
#include <filesystem>
#include <span>

#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"

namespace sievemm {

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates, const Check& check) {
  std::string not_loaded;
  std::string not_fit;
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) {
      if (not_loaded.empty()) not_loaded = dlerror();
      continue;
    }
    try {
      if (check) check(*this);
      return;
    } catch (const SystemError& error) {
      if (not_fit.empty()) not_fit = error.what();
      dlclose(handle_);  // or the loader would hand it to all who ask for that name
    }
  }
  fail("{}", not_fit.empty() ? not_loaded : not_fit);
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

std::vector<std::string> toolkit_candidates(const std::string& stem, const std::string& last_files,
                                            const std::string& first_folders) {
  const std::array names{stem + ".so.13", stem + ".so.12"};
  std::vector<std::string> candidates;
  const auto add = [&](const std::filesystem::path& file) {
    if (std::error_code unknown; std::filesystem::exists(file, unknown)) candidates.push_back(file);
  };
  const auto look_in = [&](const std::filesystem::path& folder) {
    if (folder.empty()) return;
    for (const std::string& name : names) add(folder / name);
  };
  for (const std::string& name : names) {
    for (const std::string_view folder : split(first_folders, ':')) {
      if (!folder.empty()) add(std::filesystem::path(folder) / name);
    }
    candidates.push_back(name);
  }
  // The loader stops at the first file of a name, which may be too old.
  const std::string loader_path = environment("LD_LIBRARY_PATH");
  for (const std::string_view folder : split(loader_path, ':')) look_in(folder);
  if (const std::string home = environment("CUDA_HOME"); !home.empty()) look_in(home + "/lib64");
  glob_t toolkits{};
  glob("/usr/local/cuda*", 0, nullptr, &toolkits);
  for (const char* toolkit : std::span(toolkits.gl_pathv, toolkits.gl_pathc)) look_in(std::string(toolkit) + "/lib64");
  globfree(&toolkits);
  for (const std::string_view file : split(last_files, ':')) add(file);
  return candidates;
}

}  // namespace sievemm
