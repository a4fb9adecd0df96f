#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>

#include "cli/output/progress.hpp"
#include "cli/parse.hpp"
#include "cli/workloads/workload.hpp"
#include "core/context.hpp"
#include "core/parallel.hpp"
#include "cuda/jit/precompiled.hpp"
#include "sievemm/cpu.hpp"
#include "sparsity/quantized/formats.hpp"
#include "tune/catalogue.hpp"

namespace sievemm::cli {
namespace {

using tune::parse_platform;
using tune::Platform;

DType parse_scale_dtype(std::string_view text) {
  const DType dtype = parse_dtype(text);
  require_scale_dtype(dtype);
  return dtype;
}

struct Job {
  gpu::KernelSource source;
  std::string arch;
};

class Precompile final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        required({"-o,--output", "FOLDER", "Where to write the kernels; those that it has are kept", into(output_)}),
        {"--arch", "LIST", "Architectures, such as sm_86,sm_90; sm_80,sm_86,sm_89,sm_90 unless given",
         into(platforms_, list_of(parse_platform))},
        {"--dtype", "LIST", "Types of W, such as f16,e4m3,tf32; all unless given",
         into(wanted_.types, list_of(parse_operands))},
        {"--layout", "LIST", "Layouts of W, such as dense,bitmap,2:4; all unless given",
         into(wanted_.layouts, list_of(parse_layout))},
        {"--weight-format", "int4|int8|e4m3|mxfp4|nvfp4",
         "Compile for weights that are quantised so, instead; --dtype is then X's", into(format_, parse_weight_format)},
        {"--group", "N|row|matrix|block", "As for quantize; 1 stands for groups of any other shape",
         into(group_, parse_group)},
        flag("--zero-points", "As for quantize", zero_points_),
        {"--scale-dtype", "TYPE", "The type of the scales; X's, or the format's own, unless given",
         into(wanted_.scale_dtype, parse_scale_dtype)},
        {"--block", "MxNxK", "Compile this block instead of the default ones", into(wanted_.shape.block, parse_tile)},
        {"--warp", "MxNxK", "As for matmul", into(wanted_.shape.warp, parse_tile)},
        {"--instruction", "MxNxK", "As for matmul", into(wanted_.shape.instruction, parse_tile)},
        {"--stages", "N", "As for matmul", into(wanted_.shape.stages, parse_positive)},
        {"--threads", "N", "Kernels to compile at once; one for each core unless given", into(threads_, parse_threads)},
    };
  }

  Status run(Report& report) override {
    if (output_.empty()) refuse("--output is empty. Name a folder.");
    take_quantization();
    const gpu::PrecompiledFolder folder(output_);
    std::vector<Job> jobs = all_jobs(report);
    const std::size_t total = jobs.size();
    std::erase_if(jobs, [&](const Job& job) { return folder.find(job.source, job.arch).has_value(); });
    if (!jobs.empty()) compile(jobs, folder);

    report.print_line(fmt::format("Compiled {} of {} kernels into {}{}. Set SIEVEMM_PRECOMPILED_DIR to it to use them.",
                                  jobs.size(), total, output_, jobs.size() < total ? ", which had the rest" : ""));
    report.set_json({{"output", output_}, {"kernels", total}, {"compiled", jobs.size()}});
    return Status::success;
  }

 private:
  void take_quantization() {
    if (!format_ && (group_ || zero_points_ || wanted_.scale_dtype)) {
      refuse("--group, --zero-points and --scale-dtype need a format. Add --weight-format.");
    }
    if (!format_) return;
    if (zero_points_ && !description_of(*format_).is_integer())
      refuse("{} has no zero points. Only int4 and int8 do.", name(*format_));
    wanted_.quantization = {*format_, group_, zero_points_};
  }

  std::vector<Job> all_jobs(const Report& report) const {
    std::vector<Job> jobs;
    for (const Platform& platform : platforms_) {
      if (std::ranges::count(jobs, platform.arch, &Job::arch) > 0) continue;
      const tune::Catalogue catalogue = about(platform.arch, [&] { return tune::catalogue(wanted_, platform.target); });
      for (const std::string& refusal : catalogue.refusals) {
        report.note(fmt::format("Left out for {}. {}", platform.arch, refusal));
      }
      for (const gpu::KernelSource& source : catalogue.kernels) jobs.push_back({source, platform.arch});
    }
    return jobs;
  }

  void compile(const std::vector<Job>& jobs, const gpu::PrecompiledFolder& folder) const {
    for (const Platform& platform : platforms_) {
      if (gpu::nvrtc_supports(platform.target.compute_capability)) continue;
      refuse("--arch: NVRTC {} does not know {}. Check the name, or use a newer NVRTC.", gpu::nvrtc_version(),
             platform.arch);
    }
    folder.require_writable(jobs.front().arch);
    Progress progress("Compiling", jobs.size());
    std::mutex progress_mutex;
    for_each_in_parallel(jobs, threads_, [&](const Job& job) {
      {
        const std::scoped_lock lock(progress_mutex);
        progress.step(job.arch);
      }
      folder.store(job.source, job.arch, gpu::compile(job.source, job.arch).cubin);
    });
  }

  std::string output_;
  std::vector<Platform> platforms_ = list_of(parse_platform)("sm_80,sm_86,sm_89,sm_90");
  tune::Wanted wanted_;
  std::optional<WeightFormat> format_;
  std::optional<Group> group_;
  bool zero_points_ = false;
  int threads_ = cpu_info().threads;
};

}  // namespace

std::unique_ptr<Command> precompile_command() { return std::make_unique<Precompile>(); }

}  // namespace sievemm::cli
