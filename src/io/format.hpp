#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sievemm::io {

enum class Format : std::uint8_t { safetensors, npy, smtx, raw, mtx, npz };

bool is_folder(const std::string& path);
bool has_known_extension(const std::string& path);
bool is_gzipped(const std::string& path);
/// What a format without names calls its tensor: "w" for "folder/w.mtx.gz".
std::string stem_of(const std::string& path);

/// By the extension, in any letter case. For a gzipped file, that of its contents.
std::optional<Format> known_format(const std::string& path);
/// These refuse any other extension, with the way to convert it.
Format input_format(const std::string& path);
Format output_format(const std::string& path);

/// "FILE" or "FILE:SELECTOR".
struct Spec {
  std::string path;
  std::string selector;
};

/// Paths and tensor names may both hold colons, so the files that exist decide where the path ends.
Spec parse_spec(const std::string& text);

}  // namespace sievemm::io
