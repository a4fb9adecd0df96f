#include "boundary.hpp"

#include <new>
#include <string>

#include "core/allocation.hpp"
#include "core/view.hpp"

namespace sievemm::c {
namespace {

// The constants are an ABI, so an enumerator can only be added last.
static_assert(SIEVEMM_F32 == 1 + static_cast<int>(DType::f32) && SIEVEMM_S8 == 1 + static_cast<int>(DType::s8) &&
              SIEVEMM_C64 == 1 + static_cast<int>(DType::c64));
static_assert(SIEVEMM_FORMAT_NVFP4 == 1 + static_cast<int>(WeightFormat::nvfp4));
static_assert(SIEVEMM_LAYOUT_SPLIT == static_cast<int>(Layout::split));
static_assert(SIEVEMM_LAYOUT_HYBRID == static_cast<int>(Layout::hybrid));
static_assert(SIEVEMM_SILU == static_cast<int>(Activation::silu));
static_assert(SIEVEMM_VERDICT_WRONG == 1 + static_cast<int>(Verdict::wrong));

constexpr int kMaxRank = 32;
constexpr std::size_t kMaxStructSize = 4096;

thread_local std::string message;
thread_local const char* last_error = "";

sievemm_status keep(sievemm_status status, const char* function, const char* text) noexcept {
  try {
    message = fmt::format("{}: {}", function, text);
    last_error = message.c_str();
  } catch (...) {
    last_error = kOutOfMemory;
  }
  return status;
}

Factor factor_of(const sievemm_tensor* tensor, const Factor& otherwise, std::string_view what) {
  if (tensor == nullptr) return otherwise;
  const MutableTensorView values = view_of(tensor, what);
  if (values.rank() > 0 || values.device.is_cuda() || values.dtype != DType::f32) return values;
  float number = 0;
  std::memcpy(&number, values.data, sizeof number);
  return number;
}

}  // namespace

sievemm_status status_of_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const InputError& error) {
    return keep(SIEVEMM_BAD_INPUT, function, error.what());
  } catch (const std::bad_alloc&) {
    return keep(SIEVEMM_SYSTEM_FAILURE, function, kOutOfMemory);
  } catch (const std::exception& error) {
    return keep(SIEVEMM_SYSTEM_FAILURE, function, error.what());
  } catch (...) {
    return keep(SIEVEMM_SYSTEM_FAILURE, function, "An exception of an unknown type was thrown.");
  }
}

void check_struct_size(std::size_t size, std::string_view what) {
  if (size <= sizeof size || size > kMaxStructSize || size % alignof(std::size_t) != 0) {
    refuse("{} has a struct_size of {}, which no version of it has. Set that to its sizeof.", what, size);
  }
}

DType dtype_of(sievemm_dtype dtype, std::string_view what) { return enumerator(dtype, SIEVEMM_F16, DType::c64, what); }

Device device_of(sievemm_device device, std::string_view what) {
  if (device < SIEVEMM_CPU) refuse("{} is {}. Give SIEVEMM_CPU or SIEVEMM_CUDA(index).", what, device);
  return device == SIEVEMM_CPU ? cpu() : cuda(device - SIEVEMM_CUDA(0));
}

Precision precision_of(std::int32_t precision) {
  return enumerator(precision, SIEVEMM_PRECISION_STANDARD, Precision::fast_accumulation, "The precision");
}

Activation activation_of(std::int32_t activation) {
  return enumerator(activation, SIEVEMM_NO_ACTIVATION, Activation::silu, "The activation");
}

MutableTensorView view_of(const sievemm_tensor* tensor, std::string_view what) {
  const auto [data, dtype, device, rank, shape, strides] = required(tensor, what);
  if (rank < 0 || rank > kMaxRank || (rank > 0 && shape == nullptr)) {
    refuse("{} has the rank {}, but it needs one from 0 to {}, and a shape of so many sizes.", what, rank, kMaxRank);
  }
  try {
    const Shape sizes(shape, shape + rank);
    element_count(sizes);  // refuses those whose strides would overflow
    MutableTensorView view(data, dtype_of(dtype, "Its dtype"), sizes,
                           strides != nullptr ? Shape(strides, strides + rank) : row_major_strides(sizes),
                           device_of(device, "Its device"));
    require_well_formed(view, "It");
    return view;
  } catch (const InputError& error) {
    refuse("{}: {}", what, error.what());
  }
}

std::optional<ConstTensor> optional_tensor(const sievemm_tensor* tensor, std::string_view what) {
  return tensor != nullptr ? std::optional(ConstTensor(view_of(tensor, what))) : std::nullopt;
}

RunOptions run_options_of(const sievemm_run_options* options) {
  const sievemm_run_options given = read(options, "sievemm_run_options");
  return {.alpha = factor_of(given.alpha, 1, "alpha"),
          .w_scale = factor_of(given.w_scale, 1, "w_scale"),
          .x_scale = factor_of(given.x_scale, 1, "x_scale"),
          .beta = factor_of(given.beta, Factor::absent(), "beta"),
          .c = optional_tensor(given.c, "C"),
          .bias = optional_tensor(given.bias, "The bias"),
          .activation = activation_of(given.activation),
          .out_scale = factor_of(given.out_scale, 1, "out_scale"),
          .clamp = given.clamp != nullptr ? std::optional(Clamp{given.clamp[0], given.clamp[1]}) : std::nullopt,
          .workspace = {given.workspace, given.workspace_bytes},
          .gated = given.gated != 0,
          .bare = optional_tensor(given.bare, "The bare buffer")};
}

sievemm_matrix held_matrices(const ConstTensor& tensor, Stream stream) {
  sievemm_matrix held{matrices_of(tensor, stream), tensor.rank() == 3};
  if (held.matrices.empty())
    refuse("The tensor is {}, a batch of no matrices. Give it one or more.", to_string(tensor.shape));
  return held;
}

sievemm_matrix held_matrices(const Matrix& matrix) {
  const auto* form = std::get_if<QuantizedForm>(&matrix.form());
  return {unstacked(matrix), form != nullptr && form->batch.has_value()};
}

sievemm_description description_of(std::int64_t batch, std::int64_t rows, std::int64_t columns, DType dtype,
                                   Device device, std::optional<WeightFormat> format) {
  sievemm_description description{};
  description.batch = batch;
  description.rows = rows;
  description.columns = columns;
  description.dtype = SIEVEMM_F16 + static_cast<int>(dtype);
  description.device = device.is_cuda() ? SIEVEMM_CUDA(device.index) : SIEVEMM_CPU;
  description.format = format ? SIEVEMM_FORMAT_INT4 + static_cast<int>(*format) : 0;
  return description;
}

}  // namespace sievemm::c

using namespace sievemm;
using namespace sievemm::c;

const char* sievemm_last_error() { return last_error; }
const char* sievemm_version() { return SIEVEMM_VERSION; }

sievemm_status sievemm_check_device(sievemm_device device) {
  return guarded(__func__, [&] {
    if (const std::string why = why_unusable(device_of(device, "The device")); !why.empty()) throw SystemError(why);
  });
}

sievemm_status sievemm_synchronize(sievemm_device device, void* stream) {
  return guarded(__func__, [&] { synchronize(device_of(device, "The device"), stream); });
}
