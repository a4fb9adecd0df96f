#include "cuda/jit/nvrtc.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <memory>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/shared_library.hpp"

namespace sievemm::gpu {
namespace {

using Program = struct OpaqueProgram*;

struct Nvrtc {
  /// Throws SystemError if the library is too old.
  explicit Nvrtc(const SharedLibrary& library) : path(library.path()) {
    int (*get_version)(int*, int*) = nullptr;
    library.bind(get_version, "nvrtcVersion");
    get_version(&release.first, &release.second);
    version = fmt::format("{}.{}", release.first, release.second);
    if (release < std::pair(12, 8)) fail("{} is version {}, and the kernels need 12.8 or later", path, version);
    library.bind(arch_count, "nvrtcGetNumSupportedArchs");
    library.bind(archs, "nvrtcGetSupportedArchs");
    library.bind(create, "nvrtcCreateProgram");
    library.bind(destroy, "nvrtcDestroyProgram");
    library.bind(add_name, "nvrtcAddNameExpression");
    library.bind(lowered_name, "nvrtcGetLoweredName");
    library.bind(compile, "nvrtcCompileProgram");
    library.bind(log_size, "nvrtcGetProgramLogSize");
    library.bind(log, "nvrtcGetProgramLog");
    library.bind(cubin_size, "nvrtcGetCUBINSize");
    library.bind(cubin, "nvrtcGetCUBIN");
    library.bind(ptx_size, "nvrtcGetPTXSize");
    library.bind(ptx, "nvrtcGetPTX");
    library.bind(describe, "nvrtcGetErrorString");
  }

  int (*arch_count)(int*) = nullptr;
  int (*archs)(int*) = nullptr;
  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  int (*add_name)(Program, const char*) = nullptr;
  int (*lowered_name)(Program, const char*, const char**) = nullptr;
  int (*compile)(Program, int, const char* const*) = nullptr;
  int (*log_size)(Program, std::size_t*) = nullptr;
  int (*log)(Program, char*) = nullptr;
  int (*cubin_size)(Program, std::size_t*) = nullptr;
  int (*cubin)(Program, char*) = nullptr;
  int (*ptx_size)(Program, std::size_t*) = nullptr;
  int (*ptx)(Program, char*) = nullptr;
  const char* (*describe)(int) = nullptr;
  std::pair<int, int> release;
  std::string version;
  std::string path;
};

SharedLibrary find_nvrtc() {
  const std::vector<std::string> candidates = nvrtc_candidates();
  try {
    return SharedLibrary(candidates, [](const SharedLibrary& library) {
      if (!driver_serves(Nvrtc(library).release.first)) fail("it is too new for the driver");
    });
  } catch (const SystemError&) {
    // One that is too new for this machine's driver can still precompile for another's.
    return SharedLibrary(candidates, [](const SharedLibrary& library) { const Nvrtc new_enough(library); });
  }
}

Nvrtc load_nvrtc() {
  Nvrtc api(find_nvrtc());
  // NVRTC asks the loader for its builtins by name, and a pip wheel's folder is not on the loader's path.
  dlopen(std::filesystem::path(api.path).replace_filename("libnvrtc-builtins.so." + api.version).c_str(), RTLD_NOW);
  return api;
}

const Nvrtc& nvrtc() {
  try {
    static const Nvrtc loaded = load_nvrtc();
    return loaded;
  } catch (const SystemError& error) {
    fail(
        "NVRTC, which compiles the GPU kernels, is not usable ({}). Install the CUDA toolkit or PyPI's "
        "nvidia-cuda-nvrtc, and set SIEVEMM_NVRTC to the path of libnvrtc.so if it is still not found.",
        error.what());
  }
}

void check(int result) {
  if (result != 0) fail("NVRTC failed: {}.", nvrtc().describe(result));
}

/// NVRTC aborts when memory runs out, so this first sees that a cap leaves room for all compilations under way.
int compile_with_room(Program program, const std::vector<const char*>& arguments) {
  constexpr std::size_t kBytesEach = std::size_t{256} << 20;  // about twice what the largest kernel takes
  static std::atomic<int> under_way = 0;
  const std::size_t bytes = ++under_way * kBytesEach;
  void* room = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) {
    --under_way;
    fail("Out of memory: compiling kernels needs {} more bytes. Raise the limit on it, or use fewer threads.", bytes);
  }
  munmap(room, bytes);
  const int result = nvrtc().compile(program, static_cast<int>(arguments.size()), arguments.data());
  --under_way;
  return result;
}

std::string read_output(Program program, int (*get_size)(Program, std::size_t*), int (*get)(Program, char*)) {
  std::size_t size = 0;
  check(get_size(program, &size));
  std::string output(size, '\0');
  check(get(program, output.data()));
  return output;
}

}  // namespace

std::vector<std::string> nvrtc_candidates() {
  if (std::string chosen = environment("SIEVEMM_NVRTC"); !chosen.empty()) return {chosen};
  return toolkit_candidates("libnvrtc", SIEVEMM_NVRTC_HINT, environment("SIEVEMM_NVRTC_PATH"));
}

std::string nvrtc_version() { return nvrtc().version; }
std::string nvrtc_path() { return nvrtc().path; }

std::vector<int> nvrtc_capabilities() {
  int count = 0;
  check(nvrtc().arch_count(&count));
  std::vector<int> capabilities(count);
  check(nvrtc().archs(capabilities.data()));
  return capabilities;
}

bool nvrtc_supports(int compute_capability) { return std::ranges::count(nvrtc_capabilities(), compute_capability) > 0; }

Compilation nvrtc_compile(const std::string& source, const std::string& kernel,
                          const std::vector<std::string>& options) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> paths;
  std::vector<const char*> texts;
  for (const EmbeddedHeader& header : embedded_headers()) {
    paths.push_back(header.path);
    texts.push_back(header.text);
  }
  Program program = nullptr;
  check(api.create(&program, source.c_str(), "sievemm.cu", static_cast<int>(paths.size()), texts.data(), paths.data()));
  const std::unique_ptr<Program, decltype(api.destroy)> owner(&program, api.destroy);
  check(api.add_name(program, kernel.c_str()));

  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  // We keep a cache ourselves, and a hit in its own would leave the log empty.
  if (api.release >= std::pair(12, 9)) arguments.push_back("--no-cache");
  const int result = compile_with_room(program, arguments);
  std::string log = read_output(program, api.log_size, api.log);
  log.resize(log.find('\0'));
  if (result != 0) fail("NVRTC {} could not compile {}: {}.\n{}", api.version, kernel, api.describe(result), log);

  const char* entry = nullptr;
  check(api.lowered_name(program, kernel.c_str(), &entry));
  std::string image = read_output(program, api.cubin_size, api.cubin);
  if (image.empty()) image = read_output(program, api.ptx_size, api.ptx);
  return {{entry, std::move(image)}, std::move(log)};
}

}  // namespace sievemm::gpu
