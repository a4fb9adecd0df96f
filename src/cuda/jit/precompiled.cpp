// An entry is keyed on the kernel's name alone, so that a newer version's takes its place. It holds the kernel's recipe
// on a line, then the cubin.
#include "cuda/jit/precompiled.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace sievemm::gpu {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRemedy = "Choose a folder that you may write to.";

bool is_usable(const fs::path& entry) { return KeyedFiles::value_in(entry).value_or("").starts_with(sources_digest()); }

std::string quoted_for_shell(const std::string& text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + '\'';
}

std::string why_no_compiler(const CubinCache& cache) {
  try {
    cache.compiler();
    return {};
  } catch (const SystemError& error) {
    return error.what();
  }
}

std::string with_remedy(const std::string& cause, const std::string& command) {
  return fmt::format("{} Or run `{}` on a machine that has NVRTC.", cause, command);
}

}  // namespace

PrecompiledFolder PrecompiledFolder::in_use() { return PrecompiledFolder(environment("SIEVEMM_PRECOMPILED_DIR")); }

KeyedFiles PrecompiledFolder::entries(const std::string& arch) const {
  return {path_.empty() ? path_ : path_ / arch, ".kernel"};
}

std::optional<Cubin> PrecompiledFolder::find(const KernelSource& source, const std::string& arch) const {
  const std::optional<std::string> entry = entries(arch).find(source.kernel);
  if (!entry) return std::nullopt;
  const std::string head = recipe(source, arch) + '\n';
  if (entry->starts_with(head)) return cubin_from(std::string_view(*entry).substr(head.size()));
  log_info("{} in {} is from another version, and is ignored", source.kernel, path_.string());
  return std::nullopt;
}

bool PrecompiledFolder::serves(const std::string& arch) const {
  return std::ranges::any_of(entries(arch).files(), is_usable);
}

std::vector<PrecompiledFolder::Stock> PrecompiledFolder::stock() const {
  std::vector<Stock> all;
  std::error_code unlisted;
  for (const fs::directory_entry& folder : fs::directory_iterator(path_, unlisted)) {
    Stock one{folder.path().filename()};
    for (const fs::path& entry : entries(one.arch).files()) ++(is_usable(entry) ? one.kernels : one.unusable);
    if (one.kernels + one.unusable > 0) all.push_back(one);
  }
  std::ranges::sort(all, {}, &Stock::arch);
  return all;
}

void PrecompiledFolder::require_writable(const std::string& arch) const { entries(arch).require_writable(kRemedy); }

void PrecompiledFolder::store(const KernelSource& source, const std::string& arch, const Cubin& cubin) const {
  if (const std::error_code error = entries(arch).store(source.kernel, recipe(source, arch) + '\n' + to_bytes(cubin))) {
    fail("Cannot write to {}: {}. {}", path_.string(), error.message(), kRemedy);
  }
}

std::string PrecompiledFolder::command_for(const std::string& arch) const {
  return fmt::format("sievemm precompile -o {} --arch {}", quoted_for_shell(path_), arch);
}

MissingKernel::MissingKernel(std::string cause, std::string command)
    : SystemError(with_remedy(cause, command)), cause_(std::move(cause)), command_(std::move(command)) {}

Cubin obtain_cubin(const KernelSource& source, const std::string& arch, const PrecompiledFolder& folder,
                   const CubinCache& cache) {
  if (std::optional<Cubin> found = folder.find(source, arch)) return std::move(*found);
  if (const std::string why = folder.path().empty() ? "" : why_no_compiler(cache); !why.empty()) {
    throw MissingKernel(fmt::format("{} has no usable {} for {}. {}", folder.path().string(), source.kernel, arch, why),
                        folder.command_for(arch));
  }
  return cached_cubin(source, arch, cache);
}

std::string why_no_kernels(const std::string& arch, const PrecompiledFolder& folder, const CubinCache& cache) {
  if (folder.serves(arch)) return {};
  std::string why = why_no_compiler(cache);
  if (why.empty()) return {};
  if (folder.path().empty()) return why + " Or set SIEVEMM_PRECOMPILED_DIR to a folder from `sievemm precompile`.";
  return with_remedy(fmt::format("{} has no kernels of this version for {}. {}", folder.path().string(), arch, why),
                     folder.command_for(arch));
}

}  // namespace sievemm::gpu
