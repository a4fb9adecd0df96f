#pragma once

#include "io/contents.hpp"

namespace sievemm::io {

/// torch.nn.utils.prune saves a tensor T as T_orig and T_mask. Each such pair becomes T again: their product, which is
/// computed when it is read.
void join_masked_weights(Contents& contents);

}  // namespace sievemm::io
