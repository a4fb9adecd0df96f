#pragma once

#include "io/contents.hpp"

namespace sievemm::io {

/// Finds weights that other tools spread over several tensors, whose parts would be misread as weights themselves.
/// Each becomes one tensor that is refused, by name, when it is read.
void mark_foreign_weights(Contents& contents);

}  // namespace sievemm::io
