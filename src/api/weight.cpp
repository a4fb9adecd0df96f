#include "sievemm/weight.hpp"

#include <algorithm>

#include "api/layouts.hpp"
#include "api/support.hpp"
#include "api/transfer.hpp"
#include "api/weight_state.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "cpu/bitmap/weight.hpp"
#include "cpu/gather/weight.hpp"
#include "cpu/quantized/weight.hpp"
#include "cuda/layouts/ops.hpp"
#include "sievemm/forms.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm {
namespace {

/// The matrix in the type that it is multiplied in, where the device's packer can read it. Only the host widens.
Matrix packable(const Matrix& matrix, Device device, Stream stream) {
  const DType dtype = operand_type(matrix.dtype());
  if (!matrix.device().is_cuda()) return with_dtype(matrix, dtype);
  if (device.is_cuda() && dtype == matrix.dtype()) return matrix;
  const TensorView& values = std::get<DenseForm>(matrix.form()).values;
  const bool shares_bytes = bit_width(values.dtype) < 8;
  return with_dtype(shares_bytes ? copy_with_strides(values, cpu(), stream) : copy_to(values, cpu(), stream), dtype);
}

/// Null if the matrix lacks the layout's pattern.
std::unique_ptr<PackedWeight> pack_one(const Matrix& source, Device device, Layout layout,
                                       const WeightOptions& options) {
  if (is_quantized(source) && device.is_cuda()) return gpu::pack(layout, source, device, options);
  if (is_quantized(source)) {
    const bool lacks_pattern = layout == Layout::two_of_four && !check(source, Pattern::two_of_four).ok();
    return lacks_pattern ? nullptr : cpu_backend::pack_quantized(source);
  }
  const Matrix matrix = packable(source, device, options.stream);
  if (device.is_cuda()) return gpu::pack(layout, matrix, device, options);
  switch (layout) {
    case Layout::gather: return cpu_backend::pack_gather(matrix);
    case Layout::two_of_four: return cpu_backend::pack_two_of_four(matrix, pattern_for(options.precision));
    case Layout::bitmap:
    case Layout::dense:
    case Layout::hybrid:
    case Layout::split: return cpu_backend::pack_bitmap(matrix);
    case Layout::automatic: break;
  }
  refuse("The CPU has no layout with the number {}. Choose the layout auto.", static_cast<int>(layout));
}

Packing pack_all(std::span<const Matrix> matrices, Device device, Layout layout, const WeightOptions& options) {
  Packing packing{layout};
  for (const Matrix& matrix : matrices) {
    packing.matrices.push_back(pack_one(matrix, device, layout, options));
    if (packing.matrices.back() == nullptr) throw InputError(why_not_in_pattern(matrices, options));
  }
  return packing;
}

/// A batch is used in place as a whole or not at all, so that a change never reaches only some of its matrices.
void settle_borrowing(WeightData& data, std::span<const Matrix> sources) {
  auto& matrices = data.packings.front().matrices;
  const bool all_borrow = std::ranges::all_of(matrices, &PackedWeight::borrows);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (all_borrow) {
      data.borrowed.push_back(std::get<DenseForm>(sources[i].form()).values);
    } else if (matrices[i]->borrows()) {
      matrices[i] = matrices[i]->clone();
    }
  }
}

std::int64_t total(const Packing& packing, std::int64_t (PackedWeight::*count)() const) {
  std::int64_t sum = 0;
  for (const auto& matrix : packing.matrices) sum += (*matrix.*count)();
  return sum;
}

void log_packing(const WeightData& data) {
  if (const DType wider = operand_type(data.dtype); wider != data.dtype) {
    log_info("widened {} to {}, which holds each of its values", name(data.dtype), name(wider));
  }
  if (!data.borrowed.empty()) {
    log_info("using {} {} in place on {}", to_string(data.shape()), name(data.dtype), name(data.device));
    return;
  }
  for (const Packing& packing : data.packings) {
    log_info("packed {} {} with {} nonzeros into {} bytes on {}, layout {}", to_string(data.shape()), name(data.dtype),
             total(packing, &PackedWeight::nonzeros), total(packing, &PackedWeight::bytes), name(data.device),
             name(packing.layout));
  }
}

Tensor room_to_unpack(const WeightData& data) {
  const DType dtype = operand_type(data.dtype);
  if (!data.allocator || !data.device.is_cuda()) return empty(dtype, data.shape(), data.device);
  const std::shared_ptr<void> memory = data.allocator(byte_size(dtype, element_count(data.shape())), data.device);
  return Tensor({memory.get(), dtype, data.shape(), data.device}, memory);
}

}  // namespace

WeightData pack_weight(std::span<const Matrix> matrices, std::optional<std::int64_t> batch,
                       const WeightOptions& options) {
  std::ranges::for_each(matrices, require_unstacked);
  if (const std::string why = why_unfit(matrices, options); !why.empty()) throw InputError(why);
  WeightData data{.batch = batch,
                  .rows = matrices[0].rows(),
                  .columns = matrices[0].columns(),
                  .dtype = matrices[0].dtype(),
                  .device = device_for(matrices, options),
                  .precision = options.precision,
                  .quantization = quantize_options_of(matrices[0]),
                  .allocator = options.allocator};
  if (const std::string why = why_unusable(data.device); !why.empty()) throw SystemError(why);
  std::vector layouts{options.layout};
  if (options.layout == Layout::automatic && data.quantization && !data.device.is_cuda()) {
    layouts = {Layout::dense};
  } else if (options.layout == Layout::automatic) {
    const LayoutChoice choice = choose_layouts(
        matrices,
        {.device = data.device, .precision = options.precision, .tokens = options.tokens, .stream = options.stream});
    layouts = choice.estimate.layouts;
    data.layout_problem = std::make_shared<const plan::LayoutProblem>(choice.problem);
  }
  for (const Layout layout : layouts) data.packings.push_back(pack_all(matrices, data.device, layout, options));
  settle_borrowing(data, matrices);
  log_packing(data);
  return data;
}

std::string_view name(Layout layout) { return layout == Layout::automatic ? "auto" : gpu::ops_of(layout).name; }

Layout parse_layout(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == name(Layout::automatic)) return Layout::automatic;
  for (const gpu::LayoutOps* ops : gpu::all_layouts()) {
    if (word == ops->name) return ops->layout;
  }
  refuse("'{}' is not a layout that this version has. Choose auto, or one of {}.", text, gpu::layout_names(", "));
}

Weight::State::State(WeightData data) : WeightData(std::move(data)) {
  if (!batch) return;
  for (Packing& packing : packings) packing.together = gpu::TiledBatch::of(packing.matrices);
}

Weight::Weight(const Matrix& matrix, const WeightOptions& options)
    : state_(std::make_shared<const State>(pack_weight({&matrix, 1}, std::nullopt, options))) {}

Weight::Weight(std::span<const Matrix> batch, const WeightOptions& options)
    : state_(std::make_shared<const State>(pack_weight(batch, std::ssize(batch), options))) {}

Weight Weight::from_tensor(const ConstTensor& tensor, WeightOptions options) {
  options.device = options.device.value_or(tensor.device);
  const std::vector<Matrix> matrices = matrices_of(tensor, options.stream);
  return tensor.rank() == 2 ? Weight(matrices[0], options) : Weight(matrices, options);
}

std::optional<std::int64_t> Weight::batch() const { return state_->batch; }
std::int64_t Weight::rows() const { return state_->rows; }
std::int64_t Weight::columns() const { return state_->columns; }
std::int64_t Weight::nonzeros() const { return total(state_->packings.front(), &PackedWeight::nonzeros); }
DType Weight::dtype() const { return state_->dtype; }
Device Weight::device() const { return state_->device; }
Layout Weight::layout() const { return state_->packings.front().layout; }
Precision Weight::precision() const { return state_->precision; }
std::optional<WeightFormat> Weight::format() const {
  return state_->quantization ? std::optional(state_->quantization->format) : std::nullopt;
}
bool Weight::in_place() const { return !state_->borrowed.empty(); }

std::vector<Layout> Weight::layouts() const {
  std::vector<Layout> held(state_->packings.size());
  std::ranges::transform(state_->packings, held.begin(), &Packing::layout);
  return held;
}

std::int64_t Weight::bytes() const {
  std::int64_t sum = 0;
  for (const Packing& packing : state_->packings) sum += total(packing, &PackedWeight::bytes);
  return sum;
}

std::int64_t Weight::bytes(Layout layout) const {
  const auto packing = std::ranges::find(state_->packings, layout, &Packing::layout);
  return packing == state_->packings.end() ? 0 : total(*packing, &PackedWeight::bytes);
}

Weight Weight::clone() const {
  WeightData data = static_cast<const WeightData&>(*state_);
  for (Packing& packing : data.packings) {
    for (auto& matrix : packing.matrices) matrix = matrix->clone();
  }
  data.borrowed.clear();
  data.buffer.reset();
  data.runs = std::make_shared<const gpu::QueuedWork>(data.device);
  return Weight(std::make_shared<const State>(std::move(data)));
}

Matrix Weight::unpack_quantized() const {
  if (!format()) refuse("The Weight is {}, and not quantised. Call unpack().", name(dtype()));
  std::vector<Matrix> matrices;
  for (const auto& matrix : state_->packings.front().matrices) matrices.push_back(matrix->quantized().value());
  return batch() ? stacked(matrices) : matrices.front();
}

Tensor Weight::unpack(Stream stream) const {
  if (element_count(state_->shape()) == 0) return empty(dtype(), state_->shape(), device());
  Tensor dense = room_to_unpack(*state_);
  char* next = dense.as<char>();
  for (const auto& matrix : state_->packings.back().matrices) {
    matrix->expand(next, stream);
    next += byte_size(dense.dtype, rows() * columns());
  }
  synchronize(device(), stream);
  if (dense.dtype == dtype()) return dense;
  if (!device().is_cuda()) return convert(dense, dtype());
  return copy_to(convert(copy_to(dense, cpu(), stream), dtype()), device(), stream);
}

}  // namespace sievemm
