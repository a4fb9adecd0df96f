#include "io/format.hpp"

#include <filesystem>
#include <optional>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace sievemm::io {
namespace {

std::string extension_of(const std::string& path) {
  return lower_case(std::filesystem::path(path).extension().native());
}

std::filesystem::file_status status_of(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::status(path, unreadable);
}

}  // namespace

bool is_folder(const std::string& path) { return is_directory(status_of(path)); }

bool has_known_extension(const std::string& path) { return known_format(path).has_value(); }

bool is_gzipped(const std::string& path) { return extension_of(path) == ".gz"; }

std::string stem_of(const std::string& path) {
  const std::filesystem::path stem = std::filesystem::path(path).stem();
  return is_gzipped(path) ? stem.stem() : stem;
}

std::optional<Format> known_format(const std::string& path) {
  const std::string extension = extension_of(is_gzipped(path) ? std::filesystem::path(path).stem().native() : path);
  if (extension == ".npy") return Format::npy;
  if (extension == ".smtx") return Format::smtx;
  if (extension == ".mtx") return Format::mtx;
  if (is_gzipped(path)) return std::nullopt;
  if (extension == ".safetensors") return Format::safetensors;
  if (extension == ".npz") return Format::npz;
  if (extension == ".raw") return Format::raw;
  return std::nullopt;
}

Format input_format(const std::string& path) {
  if (is_folder(path)) return Format::safetensors;  // a checkpoint
  if (const std::optional<Format> format = known_format(path)) return *format;
  if (status_of(path).type() == std::filesystem::file_type::not_found) {
    refuse("Cannot open it: No such file or directory. Check the path.");
  }
  const std::string extension = extension_of(path);
  if (extension == ".gz") {
    refuse("Of gzipped files, sievemm reads .mtx.gz, .smtx.gz and .npy.gz. Unpack it first, with gunzip or tar.");
  }
  if (extension == ".pt" || extension == ".pth" || extension == ".bin") {
    refuse(
        "sievemm does not read {} files. Load it in Python with torch.load and save it with "
        "safetensors.torch.save_file. If it is a raw dump, name it FILE.raw:bf16:4096x512.",
        extension);
  }
  refuse("Its extension names no format that sievemm reads. Use .safetensors, .npy, .npz, .mtx, .smtx or .raw.");
}

Format output_format(const std::string& path) {
  const std::optional<Format> format = known_format(path);
  if (!format || format == Format::smtx || format == Format::npz || is_gzipped(path)) {
    refuse("Its extension names no format that sievemm writes. End the name with .safetensors, .npy, .mtx or .raw.");
  }
  return *format;
}

Spec parse_spec(const std::string& text) {
  if (exists(status_of(text))) return {text, ""};
  std::optional<Spec> missing;
  for (std::size_t colon = text.find(':'); colon != std::string::npos; colon = text.find(':', colon + 1)) {
    Spec spec = {text.substr(0, colon), text.substr(colon + 1)};
    if (is_regular_file(status_of(spec.path))) return spec;
    if (!missing && (known_format(spec.path) || exists(status_of(spec.path)))) missing = std::move(spec);
  }
  return missing.value_or(Spec{text, ""});
}

}  // namespace sievemm::io
