#include "api/capacity.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "cuda/layouts/ops.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm {
namespace {

constexpr double kGiB = 1 << 30;
/// Packing for a GPU visits every zero, and past this many for each entry the CPU is done sooner.
constexpr std::int64_t kMaxElementsPerEntry = 1024;

bool is_almost_empty(const Matrix& w) {
  const auto* csr = std::get_if<CsrForm>(&w.form());
  return csr != nullptr && csr->values.size() < w.rows() * w.columns() / kMaxElementsPerEntry;
}

/// What each element takes at least, be it zero. Left to choose, a GPU takes a matrix that fits it as a bitmap.
int min_bits(DType dtype, Layout layout) {
  return gpu::ops_of(layout == Layout::automatic ? Layout::bitmap : layout).min_bits(bit_width(operand_type(dtype)));
}

}  // namespace

std::string why_better_on_cpu(std::span<const Matrix> matrices, Layout layout, std::int64_t gpu_bytes) {
  if (matrices.empty()) return {};
  const Matrix& w = matrices[0];
  if (is_quantized(w)) layout = Layout::automatic;
  const double elements = static_cast<double>(w.rows() * w.columns()) * static_cast<double>(matrices.size());
  if (const double bytes = elements * min_bits(w.dtype(), layout) / 8; bytes > static_cast<double>(gpu_bytes)) {
    return fmt::format("W would take {:.1f} GiB or more on the GPU, which has {:.1f} GiB.", bytes / kGiB,
                       static_cast<double>(gpu_bytes) / kGiB);
  }
  if (layout != Layout::automatic || !std::ranges::all_of(matrices, is_almost_empty)) return {};
  return fmt::format("W stores fewer than 1 in {} of its elements, and the CPU visits only those.",
                     kMaxElementsPerEntry);
}

}  // namespace sievemm
