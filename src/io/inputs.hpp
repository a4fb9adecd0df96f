// What a run reads, as far as its outputs must respect it. An input is named as FileReader takes it.
#pragma once

#include <string>
#include <vector>

#include "sievemm/dtype.hpp"

namespace sievemm::io {

bool same_file(const std::string& first, const std::string& second);

/// Refuses an output that would replace an input, or any file of a checkpoint, by any link or spelling.
void require_spared(const std::string& output, const std::vector<std::string>& inputs);

/// Refuses a checkpoint's tensor that has a scale beside it. Whoever gets the values alone would take them for the
/// weights.
void require_unscaled(const std::string& spec, DType dtype);

/// The files that the inputs' contents come from. Some may not exist.
std::vector<std::string> files_read(const std::vector<std::string>& inputs);

}  // namespace sievemm::io
