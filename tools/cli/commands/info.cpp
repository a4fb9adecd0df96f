#include <nlohmann/json.hpp>

#include "bench/report/json.hpp"
#include "cli/command.hpp"
#include "cli/output/table.hpp"
#include "core/fail.hpp"
#include "cuda/jit/precompiled.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/launch/tuning_records.hpp"
#include "sievemm/cpu.hpp"
#include "sievemm/device.hpp"

namespace sievemm::cli {
namespace {

using bench::or_null;

Json info_json(const gpu::PrecompiledFolder& folder) {
  if (folder.path().empty()) return {};
  Json architectures = Json::array();
  for (const auto& [arch, kernels, unusable] : folder.stock()) {
    architectures.push_back({{"arch", arch}, {"kernels", kernels}, {"unusable", unusable}});
  }
  return {{"folder", folder.path().string()}, {"architectures", architectures}};
}

Json info_json(const CpuInfo& processor, const CudaInfo& toolkit) {
  Json devices = Json::array();
  devices.push_back({{"device", name(cpu())},
                     {"name", processor.name},
                     {"usable", true},
                     {"threads", processor.threads},
                     {"instruction_set", processor.instruction_set}});
  for (const GpuInfo& gpu : toolkit.gpus) {
    devices.push_back({{"device", name(gpu.device)},
                       {"name", gpu.name},
                       {"usable", gpu.why_unusable.empty()},
                       {"why_unusable", or_null(gpu.why_unusable)},
                       {"compute_capability", gpu.compute_capability},
                       {"multiprocessors", gpu.multiprocessors},
                       {"memory_bytes", gpu.memory_bytes},
                       {"peak_bytes_per_second", gpu.peak_bytes_per_second}});
  }
  return {{"version", SIEVEMM_VERSION},
          {"devices", devices},
          {"driver", {{"version", or_null(toolkit.driver_version)}, {"why_missing", or_null(toolkit.why_no_driver)}}},
          {"compiler",
           {{"version", or_null(toolkit.compiler_version)},
            {"path", or_null(toolkit.compiler_path)},
            {"why_missing", or_null(toolkit.why_no_compiler)}}},
          {"cache", or_null(toolkit.cache_folder)},
          {"precompiled", info_json(gpu::PrecompiledFolder::in_use())},
          {"tuning", or_null(gpu::TuningRecords::in_use().folder())}};
}

std::string describe_gpu(const GpuInfo& gpu) {
  const std::string text =
      fmt::format("{}, sm_{}, {} multiprocessors, {}, {} GB/s", gpu.name, gpu.compute_capability, gpu.multiprocessors,
                  format_bytes(gpu.memory_bytes), gpu.peak_bytes_per_second / 1'000'000'000);
  if (!gpu.why_unusable.empty()) return fmt::format("{}. Not usable: {}", text, gpu.why_unusable);
  const int target = gpu::target_of(gpu.device).compute_capability;
  return target == gpu.compute_capability ? text : fmt::format("{}. Runs the kernels of sm_{} as PTX", text, target);
}

std::string describe_folder(const gpu::PrecompiledFolder& folder) {
  if (folder.path().empty()) return "none";
  std::string text;
  for (const auto& [arch, kernels, unusable] : folder.stock()) {
    text += fmt::format(", {} kernels for {}", kernels, arch);
    if (unusable > 0) text += fmt::format(" (and {} damaged or from another version)", unusable);
  }
  return folder.path().string() + (text.empty() ? ", no kernels" : text);
}

std::string info_text(const CpuInfo& processor, const CudaInfo& toolkit) {
  Table table({{"sievemm"}, {SIEVEMM_VERSION}});
  table.add_row(
      {name(cpu()), fmt::format("{}, {} threads, {}", processor.name, processor.threads, processor.instruction_set)});
  for (const GpuInfo& gpu : toolkit.gpus) table.add_row({name(gpu.device), describe_gpu(gpu)});
  if (toolkit.gpus.empty()) table.add_row({"cuda", "no GPU"});
  table.add_row({"driver", toolkit.why_no_driver.empty() ? "CUDA " + toolkit.driver_version : toolkit.why_no_driver});
  table.add_row({"compiler", toolkit.why_no_compiler.empty()
                                 ? fmt::format("NVRTC {}, {}", toolkit.compiler_version, toolkit.compiler_path)
                                 : toolkit.why_no_compiler});
  table.add_row({"cache", toolkit.cache_folder.empty() ? "none" : toolkit.cache_folder});
  table.add_row({"precompiled", describe_folder(gpu::PrecompiledFolder::in_use())});
  const std::string records = gpu::TuningRecords::in_use().folder();
  table.add_row({"tuning", records.empty() ? "off" : records});
  return table.text();
}

class Info final : public Command {
 public:
  std::vector<Option> options() override { return {}; }

  Status run(Report& report) override {
    const CpuInfo processor = cpu_info();
    const CudaInfo toolkit = cuda_info();
    report.print(info_text(processor, toolkit));
    report.set_json(info_json(processor, toolkit));
    return Status::success;
  }
};

}  // namespace

std::unique_ptr<Command> info_command() { return std::make_unique<Info>(); }

}  // namespace sievemm::cli
