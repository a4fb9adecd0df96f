#include "cuda/layouts/gather/weight.hpp"

#include "core/archive.hpp"
#include "core/fail.hpp"
#include "cuda/jit/precompiled.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/layouts/gather/launcher.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/planner.hpp"

namespace sievemm::gpu {

GatherWeight::GatherWeight(const GatherRows& matrix, DType dtype, Device device, const WeightOptions& options,
                           std::vector<plan::GatherCuts> cuts)
    : device_(device),
      dtype_(dtype),
      allocator_(allocator_of(options)),
      problem_{matrix.rows(), matrix.columns(), matrix.nonzeros(), gpu_of(device)},
      cuts_(cuts.empty() ? plan::gather_copies(problem_, options.tokens) : std::move(cuts)) {
  for (plan::GatherCuts& one : cuts_) {
    one.bands =
        copies_.emplace_back(gather_packer::pack(matrix, one), device, allocator_, options.stream).outline().bands;
  }
}

GatherWeight::GatherWeight(Archive& archive, const WeightOptions& options)
    : device_(archive.device()), allocator_(allocator_of(options)), problem_{.gpu = gpu_of(device_)} {
  pass_through(archive);
}

void GatherWeight::save(Archive& archive) const { GatherWeight(*this).pass_through(archive); }

void GatherWeight::pass_through(Archive& archive) {
  archive(dtype_, problem_.rows, problem_.columns, problem_.nonzeros, cuts_);
  copies_.resize(cuts_.size(), GatherCopy({}, device_, allocator_, nullptr));
  for (GatherCopy& one : copies_) one.pass_through(archive);
}

std::int64_t GatherWeight::bytes() const {
  std::int64_t sum = 0;
  for (const GatherCopy& one : copies_) sum += one.bytes();
  return sum;
}

std::unique_ptr<PackedWeight> GatherWeight::clone() const {
  auto twin = std::make_unique<GatherWeight>(*this);
  for (GatherCopy& one : twin->copies_) one = one.clone(allocator_);
  return twin;
}

void GatherWeight::expand(void* dense, Stream stream) const {
  if (problem_.columns == 0) return;
  const gather_packer::Packed packed = copies_.front().on_host(stream);
  for (std::int64_t index = 0; index < packed.outline.bands; ++index) {
    const std::vector<std::uint16_t> band = gather_packer::expand_band(packed, index, problem_.columns);
    std::uint16_t* place = static_cast<std::uint16_t*>(dense) + packed.shares[index].first_row * problem_.columns;
    copy({band.data(), dtype_, {std::ssize(band)}, cpu()}, {place, dtype_, {std::ssize(band)}, device_}, stream);
  }
}

std::unique_ptr<PlannedKernel> GatherWeight::plan(const PlanOptions& options) const {
  if (plan::names_shape(options)) require_tiled(Layout::gather);
  require_plannable(options.tokens);
  const auto launches = plan::gather_launches(problem_, cuts_, std::max<std::int64_t>(options.tokens, 1));
  try {
    return std::make_unique<GatherLauncher>(*this, launches.front(), options.overlap_launches);
  } catch (const MissingKernel& missing) {
    throw missing.with_flags(fmt::format(" --layout gather --dtype {}", name(dtype_)));
  }
}

std::vector<Way> GatherWeight::ways(std::int64_t tokens) const {
  std::vector<Way> all;
  for (const plan::GatherLaunch& launch : plan::gather_launches(problem_, cuts_, tokens)) {
    const auto load = [launch](const GpuWeight& weight) {
      return std::make_unique<GatherLauncher>(dynamic_cast<const GatherWeight&>(weight), launch, true);
    };
    all.push_back({{plan::describe(launch, cuts_), launch.us}, load});
  }
  return all;
}

}  // namespace sievemm::gpu
