// A Weight in a caller's buffer:
//
//   | Preamble | the fields of an Archive | zeros, up to a multiple of 256 bytes | its blocks |
#include <array>
#include <cstring>

#include <algorithm>
#include "api/overlap.hpp"
#include "api/weight_state.hpp"
#include "core/archive.hpp"
#include "core/arithmetic.hpp"
#include "core/checksum.hpp"
#include "core/fail.hpp"
#include "core/view.hpp"
#include "cpu/bitmap/weight.hpp"
#include "cpu/gather/weight.hpp"
#include "cpu/quantized/weight.hpp"
#include "cuda/jit/compiler.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/layouts/ops.hpp"

namespace sievemm {
namespace {

/// Raise it when a layout of the CPU changes, or the fields that any layout archives. The GPU's kernels have a digest.
constexpr int kBufferRevision = 1;
constexpr std::uintptr_t kBufferAlignment = 64;

struct Preamble {
  std::array<char, 8> magic = {'s', 'i', 'e', 'v', 'e', 'm', 'm', 'W'};
  std::uint64_t reader = 0;  ///< see reader_on()
  std::uint64_t field_bytes = 0;
  std::uint64_t field_checksum = 0;

  std::int64_t first_block() const {
    return round_up(static_cast<std::int64_t>(sizeof(Preamble) + field_bytes), Archive::kBlockAlignment);
  }
};

/// All that must be the same where the bytes are read.
std::uint64_t reader_on(Device device) {
  const std::string text = device.is_cuda()
                               ? fmt::format("{} sm_{} {}", kBufferRevision, gpu::target_of(device).compute_capability,
                                             gpu::sources_digest())
                               : fmt::format("{} cpu", kBufferRevision);
  return checksum(text.data(), text.size());
}

void require_bytes(const TensorView& buffer) {
  require_well_formed(buffer, "The buffer");
  if (buffer.dtype != DType::u8 || buffer.rank() != 1 || !buffer.contiguous()) {
    refuse("The buffer is {} {}, but it must be a vector of u8 without gaps.", name(buffer.dtype),
           to_string(buffer.shape));
  }
}

std::unique_ptr<PackedWeight> restore(Archive& archive, const WeightData& data, Layout layout) {
  if (data.device.is_cuda())
    return gpu::ops_of(layout).restore(archive, {.precision = data.precision, .allocator = data.allocator});
  if (data.quantization) return cpu_backend::restore_quantized(archive);
  return layout == Layout::gather ? cpu_backend::restore_gather(archive) : cpu_backend::restore_bitmap(archive);
}

/// Only a Weight of two layouts still needs it.
void pass_layout_problem(Archive& archive, WeightData& data) {
  plan::LayoutProblem problem = archive.is_reading() ? plan::LayoutProblem{} : *data.layout_problem;
  archive(problem.matrices, problem.rows, problem.columns, problem.density, problem.violating_share, problem.dtype,
          problem.precision, problem.expected_tokens, problem.stray_share);
  problem.gpu = gpu::gpu_of(data.device);
  data.layout_problem = std::make_shared<const plan::LayoutProblem>(std::move(problem));
}

void pass_weight(Archive& archive, WeightData& data) {
  std::vector<Layout> layouts;
  std::ranges::transform(data.packings, std::back_inserter(layouts), &Packing::layout);
  bool is_quantized = data.quantization.has_value();
  archive(data.batch, data.rows, data.columns, data.dtype, data.precision, layouts, is_quantized);
  if (is_quantized) {
    QuantizeOptions& how = data.quantization ? *data.quantization : data.quantization.emplace();
    archive(how.format, how.group, how.zero_points);
  }
  if (layouts.size() > 1) pass_layout_problem(archive, data);
  data.packings.resize(layouts.size());
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    Packing& packing = data.packings[i];
    packing.layout = layouts[i];
    for (std::int64_t matrix = 0; matrix < data.batch.value_or(1); ++matrix) {
      if (archive.is_reading()) {
        packing.matrices.push_back(restore(archive, data, packing.layout));
      } else {
        packing.matrices[matrix]->save(archive);
      }
    }
  }
}

Archive archive_of(WeightData data) {
  Archive archive(data.device);
  pass_weight(archive, data);
  return archive;
}

Preamble preamble_of(const Archive& archive) {
  const std::string& fields = archive.fields();
  return {.reader = reader_on(archive.device()),
          .field_bytes = fields.size(),
          .field_checksum = checksum(fields.data(), fields.size())};
}

void fetch(const TensorView& buffer, std::int64_t start, void* host, std::int64_t bytes, Stream stream) {
  if (bytes < 0 || bytes > buffer.size() - start) {
    refuse("The buffer has {} bytes, and ends before its weights do. Pass all the bytes that were written.",
           buffer.size());
  }
  copy({buffer.as<char>() + start, DType::u8, {bytes}, buffer.device}, {host, DType::u8, {bytes}}, stream);
}

}  // namespace

std::int64_t Weight::buffer_bytes() const {
  const Archive archive = archive_of(*state_);
  return preamble_of(archive).first_block() + archive.block_bytes();
}

void Weight::to_buffer(const MutableTensorView& buffer, Stream stream) const {
  require_bytes(buffer);
  if (buffer.size() != buffer_bytes() || buffer.device != device()) {
    refuse("The buffer has {} bytes on {}, but the Weight needs {} on {}.", buffer.size(), name(buffer.device),
           buffer_bytes(), name(device()));
  }
  if (state_->buffer && may_overlap(*state_->buffer, buffer))
    refuse("The Weight lies in that buffer already. Pass another.");
  // Rows that are used in place may have gaps.
  if (in_place()) {
    synchronize(device(), stream);
    return clone().to_buffer(buffer, stream);
  }
  const auto put = [&](std::int64_t start, const TensorView& bytes) {
    copy(bytes, {buffer.as<char>() + start, DType::u8, bytes.shape, buffer.device}, stream);
  };
  const Archive archive = archive_of(*state_);
  const Preamble preamble = preamble_of(archive);
  const Tensor header = zeros(DType::u8, {preamble.first_block()});
  std::memcpy(header.data, &preamble, sizeof preamble);
  archive.fields().copy(header.as<char>() + sizeof preamble, archive.fields().size());
  put(0, header);
  for (const auto& [start, bytes] : archive.blocks()) {
    put(header.size() + start, bytes);
    put(header.size() + start + bytes.size(),
        zeros(DType::u8, {round_up(bytes.size(), Archive::kBlockAlignment) - bytes.size()}));
  }
}

Weight Weight::from_buffer(const ConstTensor& buffer, const WeightOptions& options) {
  require_bytes(buffer);
  if (reinterpret_cast<std::uintptr_t>(buffer.data) % kBufferAlignment != 0) {
    refuse("The buffer starts at {}, but it must be aligned to {} bytes. Copy it.", buffer.data, kBufferAlignment);
  }
  if (const std::string why = why_unusable(buffer.device); !why.empty()) throw SystemError(why);
  Preamble preamble;
  fetch(buffer, 0, &preamble, sizeof preamble, options.stream);
  if (preamble.magic != Preamble().magic) refuse("The buffer holds no Weight. Fill it with to_buffer().");
  if (preamble.reader != reader_on(buffer.device)) {
    refuse("The buffer on {} was written for another kind of device, or by another version. Pack the weights again.",
           name(buffer.device));
  }
  std::string fields(std::min<std::uint64_t>(preamble.field_bytes, buffer.size()), '\0');
  fetch(buffer, sizeof preamble, fields.data(), std::ssize(fields), options.stream);
  if (checksum(fields.data(), fields.size()) != preamble.field_checksum)
    refuse("The buffer's header is damaged. Pack the weights again.");

  const std::int64_t first = std::min(preamble.first_block(), buffer.size());
  Archive archive(
      std::move(fields),
      ConstTensor({buffer.as<char>() + first, DType::u8, {buffer.size() - first}, buffer.device}, buffer.owner));
  WeightData data{.batch = {}, .device = buffer.device, .allocator = options.allocator, .buffer = buffer};
  pass_weight(archive, data);
  return Weight(std::make_shared<const State>(std::move(data)));
}

}  // namespace sievemm
