#include "cuda/jit/compiler.hpp"

#include <fmt/format.h>

#include <chrono>

#include "core/log.hpp"
#include "cuda/jit/kept_kernels.hpp"

namespace sievemm::gpu {
namespace {

std::vector<std::string> options_for(const std::string& arch) {
  // With device as the default execution space, headers shared with the host need no annotations.
  return {"--std=c++20", "--gpu-architecture=" + arch, "--device-as-default-execution-space", "--ptxas-options=-v"};
}

}  // namespace

std::string architecture(int compute_capability) {
  return fmt::format("sm_{}{}", compute_capability, compute_capability == 90 ? "a" : "");
}

Compilation compile(const KernelSource& source, const std::string& arch) {
  const auto start = std::chrono::steady_clock::now();
  const std::filesystem::path kept = keep_folder();
  std::vector<std::string> options = options_for(arch);
  if (!kept.empty()) options.emplace_back("--generate-line-info");
  Compilation result = nvrtc_compile(source.text(), source.kernel, options);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  log_info("compiled {} for {} in {:.2f} s", source.kernel, arch, seconds.count());
  log_debug("{}", result.log);
  if (!kept.empty()) log_info("kept it in {}", keep(kept, source, arch, result).string());
  return result;
}

const std::string& sources_digest() {
  static const std::string sum = [] {
    std::string all;
    for (const EmbeddedHeader& header : embedded_headers()) all.append(header.path).append(header.text);
    return digest(all);
  }();
  return sum;
}

std::string recipe(const KernelSource& source, const std::string& arch) {
  return fmt::format("{} {} {} source={}", sources_digest(), source.kernel, fmt::join(options_for(arch), " "),
                     digest(source.text()));
}

Cubin cached_cubin(const KernelSource& source, const std::string& arch, const CubinCache& cache) {
  if (!keep_folder().empty()) return compile(source, arch).cubin;
  const std::string stem = recipe(source, arch) + " nvrtc=";
  if (std::optional<Cubin> found = cache.find(stem + cache.compiler().version)) return std::move(*found);
  Cubin cubin = compile(source, arch).cubin;
  cache.store(stem + cache.load_compiler().version, cubin);
  return cubin;
}

}  // namespace sievemm::gpu
