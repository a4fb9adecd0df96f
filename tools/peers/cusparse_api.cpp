#include "peers/cusparse_api.hpp"

#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/shared_library.hpp"

namespace sievemm::peers::sparse {
namespace {

std::vector<std::string> candidates() {
  if (std::string chosen = environment("SIEVEMM_CUSPARSE"); !chosen.empty()) return {chosen};
  return toolkit_candidates("libcusparse", SIEVEMM_CUSPARSE_HINT);
}

Functions load() {
  try {
    Functions functions;
    const SharedLibrary first_that_fits(candidates(), [&](const SharedLibrary& file) {
#define SIEVEMM_BIND(result, function, ...) file.bind(functions.function, #function);
      SIEVEMM_CUSPARSE_FUNCTIONS(SIEVEMM_BIND)
#undef SIEVEMM_BIND
      const auto property = [&](int which) {
        int value = 0;
        functions.cusparseGetProperty(which, &value);
        return value;
      };
      functions.version =
          fmt::format("{}.{}.{}", property(kMajorVersion), property(kMinorVersion), property(kPatchLevel));
      // CUDA 13 brought cuSPARSE 12.6.
      const int cuda = std::pair(property(kMajorVersion), property(kMinorVersion)) < std::pair(12, 6) ? 12 : 13;
      if (!gpu::driver_serves(cuda)) fail("{} needs a driver for CUDA {}", file.path(), cuda);
    });
    return functions;
  } catch (const SystemError& error) {
    fail("cuSPARSE is missing ({}). Install the CUDA toolkit, or set SIEVEMM_CUSPARSE to the path of libcusparse.so.",
         error.what());
  }
}

}  // namespace

const Functions& library() {
  static const Functions functions = load();
  return functions;
}

}  // namespace sievemm::peers::sparse
