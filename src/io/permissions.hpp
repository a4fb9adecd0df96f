#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

namespace sievemm::io {

/// The widest mode for a new entry of `folder` that lets in no one whom a source keeps out. A source is also guarded
/// by the folders above it. The owner keeps every right, and a source that does not exist is passed over.
mode_t permissions_in(const std::filesystem::path& folder, const std::vector<std::string>& sources);

}  // namespace sievemm::io
