#include "placement.hpp"

#include "core/fail.hpp"
#include "parse.hpp"

namespace sievemm::cli {
namespace {

DeviceChoice best_device(DType dtype) {
  std::string objection = why_unusable(cuda(0));
  for (const GpuInfo& gpu : cuda_info().gpus) {
    objection = why_unusable(gpu.device);
    if (objection.empty()) objection = why_unsupported(gpu.device, dtype);
    if (objection.empty()) return {gpu.device, fmt::format("{} multiplies {}.", gpu.name, name(dtype))};
  }
  return {cpu(), objection};
}

}  // namespace

void require_usable(Device device) {
  if (const std::string why = why_unusable(device); !why.empty()) fail("Cannot use {}: {}", name(device), why);
}

DeviceChoice choose_device(std::optional<Device> wanted, DType dtype) {
  DeviceChoice choice = wanted ? DeviceChoice{*wanted, ""} : best_device(dtype);
  require_usable(choice.device);
  if (const std::string why = why_unsupported(choice.device, dtype); !why.empty()) throw InputError(why);
  return choice;
}

DType output_type(DType operands, std::optional<DType> out_dtype) {
  const DType wanted = out_dtype.value_or(operands);
  if (wanted != operands && wanted != DType::f32) {
    refuse(
        "--out-dtype: Y has the operands' type, here {}, or f32, so it cannot be {}. Pass --dtype {} to round the "
        "operands too.",
        name(operands), name(wanted), name(wanted));
  }
  return wanted;
}

void Placement::add_options(std::vector<Option>& options) {
  options.insert(options.end(),
                 {
                     {"--device", "auto|cpu|cuda[:N]", "Where to multiply. auto takes a GPU that can, else the CPU",
                      into(device, parse_device)},
                     {"--layout", "auto|bitmap", "How W is arranged in memory", into(layout, parse_layout)},
                     {"--threads", "N", "Threads on the CPU", into(plan.threads, parse_threads)},
                     {"--block", "MxNxK", "A GPU thread block's tile: M along W's rows, N along the tokens",
                      into(plan.block, parse_tile)},
                     {"--stages", "N", "Tiles of X in flight on a GPU", into(plan.stages, parse_positive)},
                     {"--split-k", "N", "The parts that a GPU cuts each sum into", into(plan.split_k, parse_positive)},
                 });
}

Device Placement::choose(DType dtype, const Report& report) const {
  const DeviceChoice choice = choose_device(device, dtype);
  if (!device) report.note(fmt::format("Using {}: {}", name(choice.device), choice.reason));
  if (!choice.device.is_cuda() && (plan.block || plan.stages || plan.split_k)) {
    report.note("The CPU ignores --block, --stages and --split-k.");
  }
  return choice.device;
}

}  // namespace sievemm::cli
