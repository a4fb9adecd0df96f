#include "cuda/jit/kept_kernels.hpp"

#include <fstream>
#include <string_view>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace sievemm::gpu {
namespace {

namespace fs = std::filesystem;

void write(const fs::path& file, std::string_view bytes) {
  std::error_code shown_by_the_write;
  fs::create_directories(file.parent_path(), shown_by_the_write);
  if (!(std::ofstream(file, std::ios::binary) << bytes << std::flush)) {
    fail("Cannot keep a kernel in {}. Set SIEVEMM_KEEP_DIR to a folder that you may write to, or unset it.",
         file.string());
  }
}

/// "copy", for "sievemm::kernels::copy<2>".
std::string_view function_name(std::string_view kernel) {
  const std::string_view qualified = kernel.substr(0, kernel.find('<'));
  return qualified.substr(qualified.rfind(':') + 1);
}

}  // namespace

fs::path keep_folder() { return environment("SIEVEMM_KEEP_DIR"); }

fs::path keep(const fs::path& folder, const KernelSource& source, const std::string& arch,
              const Compilation& compilation) {
  const fs::path version = folder / sources_digest();
  for (const EmbeddedHeader& header : embedded_headers()) write(version / header.path, header.text);

  const std::string all = recipe(source, arch) + nvrtc_version();
  fs::path own = version / fmt::format("{}-{}-{}", function_name(source.kernel), arch, digest(all));
  // The name comes last, so that the lines are those that the cubin refers to.
  write(own / "sievemm.cu", fmt::format("{}\n// {}\n", source.text(), source.kernel));
  write(own / (arch.starts_with("compute_") ? "kernel.ptx" : "kernel.cubin"), compilation.cubin.image);
  write(own / "ptxas.log", compilation.log);
  return own;
}

}  // namespace sievemm::gpu
