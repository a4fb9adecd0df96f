// The handle, the version, and statuses.
#include <array>

#include "calls.hpp"
#include "core/log.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::sparse_lt {
namespace {

/// That of the interface, by kMajorVersion and so on.
constexpr std::array kVersion = {0, 8, 0};

struct StatusText {
  const char* name;
  const char* meaning;
};

StatusText text_of(Status status) {
  static constexpr auto kTexts = std::to_array<StatusText>({
      {"CUSPARSE_STATUS_SUCCESS", "success"},
      {"CUSPARSE_STATUS_NOT_INITIALIZED", "initialization error"},
      {"CUSPARSE_STATUS_ALLOC_FAILED", "out of memory"},
      {"CUSPARSE_STATUS_INVALID_VALUE", "invalid value"},
      {"CUSPARSE_STATUS_ARCH_MISMATCH", "architecture mismatch"},
      {"CUSPARSE_STATUS_MAPPING_ERROR", "texture memory mapping error"},
      {"CUSPARSE_STATUS_EXECUTION_FAILED", "kernel launch failure"},
      {"CUSPARSE_STATUS_INTERNAL_ERROR", "internal error"},
      {"CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED", "matrix type not supported"},
      {"CUSPARSE_STATUS_ZERO_PIVOT", "zero pivot"},
      {"CUSPARSE_STATUS_NOT_SUPPORTED", "operation not supported"},
      {"CUSPARSE_STATUS_INSUFFICIENT_RESOURCES", "insufficient resources"},
  });
  if (status == kWhoseStatus) return {kDropInName, kDropInName};
  if (status < 0 || status >= std::ssize(kTexts)) return {"unrecognized error code", "unrecognized error code"};
  return kTexts[status];
}

std::string why_no_gpu() {
  try {
    return why_unusable(gpu::current_device());
  } catch (const SystemError& error) {
    return error.what();
  }
}

Status logged(Status status, const char* function, const char* reason) noexcept {
  try {
    write_log(fmt::format("{}: {}", function, reason));
  } catch (...) {  // NOLINT(bugprone-empty-catch): the status still tells
  }
  return status;
}

}  // namespace

Status report(const char* function) noexcept {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return logged(refusal.status, function, refusal.what());
  } catch (const InputError& error) {
    return logged(kInvalidValue, function, error.what());
  } catch (const std::bad_alloc&) {
    return kAllocationFailed;
  } catch (const std::exception& error) {
    return logged(kInternalError, function, error.what());
  } catch (...) {
    return kInternalError;
  }
}

Status cusparseLtInit(Opaque* handle) {
  return call(__func__, [&] {
    not_null(handle, Handle::kName);
    if (const std::string why = why_no_gpu(); !why.empty()) throw Refusal(kNotInitialized, why);
    set_up(handle, Handle{});
    log_info("this libcusparseLt.so.0 is sievemm's, not NVIDIA's");
  });
}

Status cusparseLtDestroy(const Opaque* handle) { return destroy<Handle>(__func__, handle); }

Status cusparseLtGetVersion(const Opaque* handle, int* version) {
  return call(__func__, handle, [&] {
    *not_null(version, "version") =
        1000 * kVersion[kMajorVersion] + 100 * kVersion[kMinorVersion] + kVersion[kPatchLevel];
  });
}

Status cusparseLtGetProperty(int property, int* value) {
  return call(__func__, [&] {
    if (property < 0 || property >= std::ssize(kVersion)) refuse("{} is not a libraryPropertyType.", property);
    *not_null(value, "value") = kVersion[property];
  });
}

const char* cusparseLtGetErrorName(Status status) { return text_of(status).name; }
const char* cusparseLtGetErrorString(Status status) { return text_of(status).meaning; }

}  // namespace sievemm::sparse_lt
