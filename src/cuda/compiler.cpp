#include "cuda/compiler.hpp"

#include <fmt/format.h>

#include <chrono>

#include "core/checksum.hpp"
#include "core/log.hpp"

namespace sievemm::gpu {
namespace {

std::vector<std::string> options_for(const std::string& arch) {
  // With device as the default execution space, headers shared with the host need no annotations.
  return {"--std=c++20", "--gpu-architecture=" + arch, "--device-as-default-execution-space", "--ptxas-options=-v"};
}

std::string text_of(const KernelSource& source) {
  return fmt::format("#include \"{}\"\n{}", source.header, source.generated);
}

std::uint64_t headers_checksum() {
  static const std::uint64_t sum = [] {
    std::string all;
    for (const EmbeddedHeader& header : embedded_headers()) all.append(header.path).append(header.text);
    return checksum(all.data(), all.size());
  }();
  return sum;
}

}  // namespace

std::string architecture(int compute_capability) {
  return fmt::format("sm_{}{}", compute_capability, compute_capability == 90 ? "a" : "");
}

Compilation compile(const KernelSource& source, const std::string& arch) {
  const auto start = std::chrono::steady_clock::now();
  Compilation result = nvrtc_compile(text_of(source), source.kernel, options_for(arch));
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  log_info("compiled {} for {} in {:.2f} s", source.kernel, arch, seconds.count());
  log_debug("{}", result.log);
  return result;
}

Cubin cached_cubin(const KernelSource& source, const std::string& arch, const CubinCache& cache) {
  const std::string text = text_of(source);
  const std::string key =
      fmt::format("{} {} source={:016x} headers={:016x} nvrtc={}", source.kernel, fmt::join(options_for(arch), " "),
                  checksum(text.data(), text.size()), headers_checksum(), nvrtc_version());
  if (std::optional<Cubin> found = cache.find(key)) return std::move(*found);
  Cubin cubin = compile(source, arch).cubin;
  cache.store(key, cubin);
  return cubin;
}

}  // namespace sievemm::gpu
