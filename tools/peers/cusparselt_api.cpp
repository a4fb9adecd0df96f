#include "peers/cusparselt_api.hpp"

#include <climits>
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/runtime/shared_library.hpp"

namespace sievemm::sparse_lt {
namespace {

constexpr const char* kFile = "libcusparseLt.so.0";

/// The folders that `python3` imports from. Only it knows them, with all the kinds of environment that there are.
std::vector<std::string> python_path() {
  constexpr const char* kCommand = R"(python3 -c 'import sys; print(*sys.path, sep="\n")' 2>/dev/null </dev/null)";
  // NOLINTNEXTLINE(bugprone-command-processor): the text is fixed
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(kCommand, "r"), pclose);
  std::vector<std::string> folders;
  for (std::array<char, PATH_MAX> line{}; pipe && std::fgets(line.data(), line.size(), pipe.get()) != nullptr;) {
    const std::string folder(line.data());
    if (folder.starts_with('/')) folders.push_back(folder.substr(0, folder.find('\n')));  // never the current one
  }
  return folders;
}

std::vector<std::string> candidates() {
  if (std::string chosen = environment("SIEVEMM_CUSPARSELT"); !chosen.empty()) return {chosen};
  std::vector<std::string> paths{kFile};
  for (const std::string& folder : python_path()) {
    // Where PyPI's package, which comes with PyTorch, keeps it: that depends on the release.
    for (const char* package : {"cusparselt", "cu13"})
      paths.push_back(fmt::format("{}/nvidia/{}/lib/{}", folder, package, kFile));
  }
  if (const std::string_view hint = SIEVEMM_CUSPARSELT_HINT; !hint.empty()) paths.emplace_back(hint);
  return paths;
}

/// Refuses our own drop-in, and a release whose structures are not those of Opaque.
std::string checked_version(const SharedLibrary& file) {
  decltype(Functions::cusparseLtGetErrorName) name_of = nullptr;
  file.bind(name_of, "cusparseLtGetErrorName");
  if (std::string_view(name_of(kWhoseStatus)) == kDropInName) fail("{} is sievemm's own drop-in", file.path());
  decltype(Functions::cusparseLtGetProperty) get = nullptr;
  file.bind(get, "cusparseLtGetProperty");
  const auto property = [get](int which) {
    int value = 0;
    get(which, &value);
    return value;
  };
  const std::pair release(property(kMajorVersion), property(kMinorVersion));
  std::string version = fmt::format("{}.{}.{}", release.first, release.second, property(kPatchLevel));
  if (release < std::pair(0, 8)) fail("{} is version {}", file.path(), version);
  return version;
}

Functions load() {
  try {
    Functions functions;
    const SharedLibrary first_that_fits(candidates(), [&](const SharedLibrary& file) {
      functions.version = checked_version(file);
#define SIEVEMM_BIND(result, function, ...) file.bind(functions.function, #function);
      SIEVEMM_CUSPARSELT_FUNCTIONS(SIEVEMM_BIND)
#undef SIEVEMM_BIND
    });
    return functions;
  } catch (const SystemError& error) {
    fail(
        "cuSPARSELt 0.8 or later is missing ({}). Run `pip install nvidia-cusparselt-cu13`, or set SIEVEMM_CUSPARSELT "
        "to the path of {}.",
        error.what(), kFile);
  }
}

}  // namespace

const Functions& library() {
  static const Functions functions = load();
  return functions;
}

}  // namespace sievemm::sparse_lt
